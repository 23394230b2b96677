// Looks each choice of an expert up in the cache's table, with a thread for each.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

/// The table is in the host's memory, where it may change at any time. Both results come from one
/// load, so exactly one side takes each choice.
template <typename Shape>
MLXCEL_INLINE void findCached(const Arguments &args) {
  waitForPredecessor();
  const int choice = int(blockIdx.x * blockDim.x + threadIdx.x);
  if (choice >= args.rowCount * Shape::Count)
    return;
  const int id = operand<int>(args, Shape::IdsOperand)[choice];
  const int place = __ldcv(operand<int>(args, Shape::TableOperand) + id);
  operand<int>(args, Shape::PlacesOperand)[choice] = place;
  operand<int>(args, Shape::MissedOperand)[choice] = place < 0 ? id : -1 - id;
}

} // namespace mlxcel::kernels
