// Rows of a table that stays in the mapped file. Each is an item of its own, so that threads wait
// for the disk side by side.
#pragma once

#include "kernels/cpu/Hooks.h"

namespace mlxcel::kernels::cpu {

/// See `dec.parameter`.
MLXCEL_INLINE u64 wideInteger(const Arguments &args, int operandIndex, int index) {
  const float *limbs = operand<float>(args, operandIndex) + IntegerLimbs * index;
  u64 value = 0;
  for (int limb = 0; limb < IntegerLimbs; ++limb)
    value |= u64(u16(math::toInt(limbs[limb]))) << 16 * limb;
  return value;
}

template <class Shape>
MLXCEL_INLINE void hashGather(const Arguments &args, const Worker &worker) {
  constexpr int Length = Shape::Input::Width, Heads = Shape::Heads;
  const Matrix &table = matrixOperand(args, Shape::TableOperand);
  auto *values = static_cast<float *>(worker.scratch);
  const Range items = worker.items(args.rowCount * Heads);
  for (int item = items.begin; item < items.end; ++item) {
    const int row = item / Heads, head = item % Heads;
    alignas(Float) float tokens[padded(Length)];
    evaluate<typename Shape::Input>(args, row, 0, tokens);
    u64 hash = 0;
    for (int k = 0; k < 2 + head / (Heads / (Length - 1)); ++k)
      hash ^= u64(math::toInt(tokens[k])) * wideInteger(args, Shape::MultipliersOperand, k);
    const u64 size = wideInteger(args, Shape::SizesOperand, head);
    const u64 id = wideInteger(args, Shape::OffsetsOperand, head) + (size ? hash % size : 0);
    table.readRow(table, id < Shape::Rows ? int(id) : Shape::Rows - 1, values);
    finish<typename Shape::Epilogue, Shape::Epilogue::Width / Heads>(args, row, head,
                                                                     Anchors<1>{values});
  }
}

} // namespace mlxcel::kernels::cpu
