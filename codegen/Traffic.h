// How many bytes weights and state take, and how many of them a kernel moves.
#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

TensorSlice sliceOf(dec::WeightType weight);
uint64_t weightBytes(const TensorSlice &slice, bool multiplied, const Target &target);

StateLayout layoutOf(mlir::Type state, const Target &target);

/// Sets the kernel's bytes, and the category that profiles add them under.
void countTraffic(dec::KernelOp op, const Target &target, Kernel &kernel);

} // namespace mlxcel
