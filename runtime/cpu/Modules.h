#pragma once

#include "runtime/cpu/ThreadPool.h"
#include "runtime/plan/Plan.h"

namespace mlxcel::cpu {

/// A plan's shared objects, each loaded when one of its functions is first wanted.
class Modules {
public:
  explicit Modules(const Plan &plan);

  /// Adds a step for each of the kernel's phases, at the row count that `args` has now, and raises
  /// `threadBytes` to what they need.
  void appendCalls(const Kernel &kernel, const kernels::Arguments &args, std::vector<Call> &calls,
                   uint64_t &threadBytes);

private:
  struct Close {
    void operator()(void *library) const;
  };

  kernels::KernelFunction find(const Function &function);

  const Plan &plan;
  std::vector<std::unique_ptr<void, Close>> libraries;
  std::vector<kernels::KernelFunction> functions;
};

} // namespace mlxcel::cpu
