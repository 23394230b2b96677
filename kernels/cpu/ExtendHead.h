// The skeleton of `dec.extend_head`. An item is one of a row's `Shares`.
#pragma once

#include "kernels/cpu/Map.h"

namespace mlxcel::kernels::cpu {

template <class Shape, int Shares>
MLXCEL_INLINE void extendHead(const Arguments &args, const Worker &worker) {
  constexpr int Columns = Shape::Columns, Run = Shape::Run;
  auto *weights = static_cast<float *>(worker.scratch);
  const Range items = worker.items(args.rowCount * Shares);
  for (int item = items.begin; item < items.end; ++item) {
    const u64 row = item / Shares;
    const float *logits = operand<float>(args, Shape::LogitsOperand) + row * Shape::Cut;
    const float *input = operand<float>(args, Shape::InputOperand) + row * Columns;
    float *result = operand<float>(args, Shape::ResultOperand) + row * Shape::Rows;
    for (int first = item % Shares * Run; first < Shape::Rows; first += Shares * Run)
      for (int token = first; token < least(first + Run, Shape::Rows); ++token)
        result[token] = token < Shape::Cut ? logits[token] : -math::infinity();

    Shape::template eachRecentToken<Shares>(args, int(row), item % Shares, 0, 1, [&](u32 token) {
      if (result[token] != -math::infinity())
        return;
      readTableRow<Shape>(args, int(token), weights);
      Float sums{};
      for (int column = 0; column < Columns; column += Lanes) {
        const int bytes = 4 * least(Lanes, Columns - column);
        sums = fma(load<Float>(weights + column, bytes), load<Float>(input + column, bytes), sums);
      }
      result[token] = sumOf(sums);
    });
  }
}

} // namespace mlxcel::kernels::cpu
