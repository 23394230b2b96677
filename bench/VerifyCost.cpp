// verify-cost MODEL [DEVICE]: what a step of 2, 4 and 8 rows of one sequence costs, in plain steps.
// That is the price of verifying a draft. Row counts take turns, so drift favours none.
#include "runtime/engine/Engine.h"
#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Statistics.h"

using namespace mlxcel;

namespace {

constexpr int Depth = 512, Turns = 31;

double secondsOfStep(Engine &engine, Sequence sequence, int count) {
  std::vector<Row> rows;
  for (int position = Depth; position < Depth + count; ++position)
    rows.push_back({.token = position - Depth,
                    .slot = sequence,
                    .position = position,
                    .first = Depth,
                    .end = position + 1});
  const Stopwatch stopwatch;
  engine.executor().submit(*engine.plan().find(MainEntry, Mode::Decode, count), rows);
  engine.executor().collect();
  return stopwatch.seconds();
}

void measure(const char *name, const char *device) {
  Model model(name, {.device = device, .context = 2 * Depth, .slots = kernels::MaxDecodeRows});
  const Sequence sequence = model.engine().open();
  prefillMadeUpPrompt(model.engine(), sequence, Depth);
  std::map<int, std::vector<double>> seconds;
  for (int turn = 0; turn < Turns; ++turn)
    for (int rows = 1; rows <= kernels::MaxDecodeRows; rows *= 2)
      seconds[rows].push_back(secondsOfStep(model.engine(), sequence, rows));
  fmt::print("| Rows | us | Plain steps |\n|---:|---:|---:|\n");
  for (const auto &[rows, times] : seconds)
    fmt::print("| {} | {:.0f} | {:.2f} |\n", rows, 1e6 * median(times),
               median(times) / median(seconds[1]));
}

} // namespace

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) {
    note("usage: verify-cost MODEL [DEVICE]");
    return 2;
  }
  try {
    measure(argv[1], argc == 3 ? argv[2] : "auto");
  } catch (const Error &error) {
    note("error: {}", error.what());
    return 1;
  }
}
