#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// Schedules a kernel for `target`, and adds its source, its functions and itself to the plan.
/// Gives its index in `Plan::kernels`.
int emitKernel(dec::KernelOp kernel, const Target &target, bool prefill, int rows, Plan &plan);

} // namespace mlxcel
