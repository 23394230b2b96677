// How many bytes weights and state take, how many of them a kernel moves, and its arithmetic.
#pragma once

#include "codegen/EmitKernel.h"
#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

TensorSlice sliceOf(dec::WeightType weight);
uint64_t weightBytes(const TensorSlice &slice, bool multiplied, const Target &target);

StateLayout layoutOf(mlir::Type state, const Plan &plan);

/// Sets the kernel's bytes and work, and the category that profiles add them under.
void countTraffic(dec::KernelOp op, const Target &target, KernelUse use, Kernel &kernel);

} // namespace mlxcel
