// What the tests of single skeletons share.
#pragma once

#include "tests/backend/Rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mlxcel::reference {

/// Sums in float32, of up to some thousand terms that partly cancel.
constexpr double Summed = 1024 * Float32Rounding;

inline std::vector<Row> blankRows(const Sequence &sequence, int count) {
  return sequence.rows(std::vector(count, 0));
}

/// A decode step ends by sampling something.
inline Graph finishWithLogits(GraphMaker &maker, ir::Tensor logits) {
  maker.builder.sample(logits, /*greedy=*/true);
  return maker.finish();
}

/// Rounded weights err as much in a row whose terms happen to cancel as in any other. So each row's
/// error is measured against its own size or the step's typical one, whichever is larger.
inline void expectOutputs(Rig &rig, const std::vector<std::string> &names, int rows,
                          double tolerance) {
  const auto squares = [](std::span<const double> values) {
    return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  };
  for (const std::string &name : names) {
    const Table &expected = rig.evaluator.exchange.at(name);
    const std::vector<double> errors = rowErrors(rig.output(name, rows), expected);
    const double typical = squares(expected.values) / rows;
    for (int row = 0; row < rows; ++row)
      EXPECT_LE(errors.at(row),
                tolerance * std::sqrt(std::max(1.0, typical / squares(expected[row]))))
          << name << ", row " << row;
  }
}

} // namespace mlxcel::reference
