// match-cpu MODEL SCHEDULE...: runs the same tokens through steps of 1 to 16 rows on the GPU,
// under each target's schedule, and compares the logits with the CPU's. It prints a table's row for
// each schedule, and fails if a row is too far from the CPU's or its bits depend on the row count.
#include "runtime/engine/Engine.h"
#include "runtime/engine/Model.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <algorithm>
#include <cmath>

using namespace mlxcel;

namespace {

constexpr int MostRows = kernels::UsualSequenceRows, Positions = 2 * MostRows;
/// Four roundings to int8, as the back ends' tests allow a quantised model.
constexpr double Tolerance = 4 * 0x1p-7;

using Logits = std::vector<std::vector<float>>; // By position.

Logits decode(engine::Engine &engine, int rows) {
  std::vector<int32_t> tokens(Positions);
  for (int position = 0; position < Positions; ++position)
    tokens[position] =
        int32_t(int64_t(engine.vocabulary()) * (position * 7 % Positions) / Positions);
  Logits logits;
  const engine::Sequence sequence = engine.open();
  for (int first = 0; first < Positions; first += rows) {
    engine.step(std::array{engine::StepInput{sequence, std::span(tokens).subspan(first, rows)}});
    for (int row = 0; row < rows; ++row) {
      const std::span<const float> values = engine.logits(row);
      logits.emplace_back(values.begin(), values.end());
    }
  }
  engine.close(sequence);
  return logits;
}

/// The largest distance at any position, as a share of the expected logits' norm there.
double worstError(const Logits &got, const Logits &expected) {
  double worst = 0;
  for (int position = 0; position < Positions; ++position) {
    double distance = 0, norm = 0;
    for (size_t token = 0; token < expected[position].size(); ++token) {
      distance += std::pow(got[position][token] - expected[position][token], 2);
      norm += std::pow(expected[position][token], 2);
    }
    const double error = std::sqrt(distance / norm);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

bool matches(const char *name, const char *schedule, const Logits &expected) {
  engine::Model model(
      name, {.device = "cuda", .context = 64, .slots = MostRows, .scheduleFor = schedule});
  std::string cells;
  bool isClose = true, isIdentical = true;
  Logits oneRow;
  for (int rows = 1; rows <= MostRows; rows *= 2) {
    const Logits logits = decode(model.engine(), rows);
    if (rows == 1)
      oneRow = logits;
    const double error = worstError(logits, expected);
    isClose &= error <= Tolerance;
    isIdentical &= logits == oneRow;
    cells += fmt::format(" {:.2g} |", error);
  }
  fmt::print("| {} | {} |{} {} | {} |\n", model.name(), schedule, cells, isIdentical ? "yes" : "no",
             isClose && isIdentical ? "ok" : "FAILED");
  return isClose && isIdentical;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc < 3) {
    note("usage: {} MODEL SCHEDULE...", argv[0]);
    return 2;
  }
  const Logits expected =
      decode(engine::Model(argv[1], {.device = "cpu", .context = 64}).engine(), 1);
  bool passed = true;
  for (int index = 2; index < argc; ++index)
    passed &= matches(argv[1], argv[index], expected);
  return passed ? 0 : 1;
} catch (const Error &error) {
  note("error: {}", error.what());
  return 1;
}
