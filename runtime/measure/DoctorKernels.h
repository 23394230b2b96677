// Checks a GPU's kernels one by one: each launch gets the CPU's activations as its input, so an
// error shows in the kernel that makes it, and in no other.
#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel {

struct KernelCheck {
  /// Sums in another order, and activations that round to another int8, stay well below this.
  static constexpr double Tolerance = 0.01;

  std::string name;
  double error = 0; // The worst launch's: the norm of the difference over that of the CPU's result.

  bool passes() const { return error <= Tolerance; }
};

struct PlanOnDevice {
  Device &device;
  Plan plan;
};

/// Over the first few tokens of a sequence. The plans must differ in their targets only.
std::vector<KernelCheck> checkKernels(PlanOnDevice gpu, PlanOnDevice cpu,
                                      std::span<const Checkpoint *const> checkpoints);

} // namespace mlxcel
