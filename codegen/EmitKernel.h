#pragma once

#include "codegen/Schedule.h"
#include "ir/Dec.h"

namespace mlxcel {

/// As in a `ScheduleRequest`.
struct KernelUse {
  RoundedOperands rounded;
  bool prefill = false, isShortPiece = false;
  int rows = 1;

  auto operator<=>(const KernelUse &) const = default;
};

/// Schedules a kernel for `target`, and adds its source, its functions and itself to the plan.
/// Gives its index in `Plan::kernels`.
int emitKernel(dec::KernelOp kernel, const Target &target, KernelUse use, Plan &plan);

/// The same for a kernel that only moves data, and so is not in the IR. One name is one kernel.
int emitHelperKernel(Kernel kernel, const Schedule &schedule, Plan &plan);

} // namespace mlxcel
