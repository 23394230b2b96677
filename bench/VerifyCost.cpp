// verify-cost MODEL [DEVICE]: what a step of 2 to 16 rows of one sequence costs, in plain steps.
// That is the price of verifying a draft. Row counts take turns, so drift favours none. A
// second table says which kernels the further rows are paid in.
#include "bench/ModelBenchmark.h"
#include "runtime/engine/Engine.h"
#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Timeline.h"
#include "runtime/support/Statistics.h"

#include <numeric>

using namespace mlxcel;

namespace {

constexpr int Depth = 512, Turns = 31;

double secondsOfStep(engine::Engine &engine, engine::Sequence sequence, int count) {
  std::vector<int32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  engine.require(sequence, Depth + count);
  const Step step = StepBuilder().add(engine.next(sequence), tokens).step();
  const engine::Stopwatch stopwatch;
  engine.executor().submit(*engine.plan().find(Entry::Kind::Generate, Mode::Decode, count), step);
  engine.executor().collect();
  return stopwatch.seconds();
}

/// Each kernel's microseconds a launch, all its phases together, at each row count.
void printKernels(engine::Engine &engine, engine::Sequence sequence) {
  const Plan &plan = engine.plan();
  std::map<std::string, std::map<int, double>> microseconds;
  std::map<std::string, int> counts;
  for (int rows = 1; rows <= kernels::UsualSequenceRows; rows *= 2) {
    const Program &program = *plan.find(Entry::Kind::Generate, Mode::Decode, rows);
    const auto runs = engine.executor().profile(program, [&] {
      for (int turn = 0; turn < Turns; ++turn)
        secondsOfStep(engine, sequence, rows);
    });
    for (const TimedStage &stage : timeStages(plan, program, Depth, runs)) {
      const std::string &kernel = plan.kernels[stage.kernel].name;
      microseconds[kernel][rows] += (stage.gap + stage.busy) / stage.count;
      counts[kernel] = stage.count;
    }
  }
  fmt::print(
      "\n| Kernel | Count | 1 row, us | 2 | 4 | 8 | 16 |\n|---|---:|---:|---:|---:|---:|---:|\n");
  for (const auto &[kernel, times] : microseconds) {
    fmt::print("| {} | {} |", kernel, counts[kernel]);
    for (const auto &[rows, time] : times)
      fmt::print(" {:.2f} |", time);
    fmt::print("\n");
  }
}

void measure(const char *name, const char *device) {
  engine::Model model(
      name, {.device = device, .context = 2 * Depth, .slots = kernels::UsualSequenceRows});
  const engine::Sequence sequence = model.engine().open();
  engine::prefillMadeUpPrompt(model.engine(), sequence, Depth);
  std::map<int, std::vector<double>> seconds;
  for (int turn = 0; turn < Turns; ++turn)
    for (int rows = 1; rows <= kernels::UsualSequenceRows; rows *= 2)
      seconds[rows].push_back(secondsOfStep(model.engine(), sequence, rows));
  fmt::print("| Rows | us | Plain steps |\n|---:|---:|---:|\n");
  for (const auto &[rows, times] : seconds)
    fmt::print("| {} | {:.0f} | {:.2f} |\n", rows, 1e6 * median(times),
               median(times) / median(seconds[1]));
  printKernels(model.engine(), sequence);
}

} // namespace

int main(int argc, char **argv) { return runModelBenchmark(argc, argv, measure); }
