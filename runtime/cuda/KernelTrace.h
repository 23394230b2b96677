// When each kernel ran, from CUPTI's activity records. They see inside a replayed graph.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace mlxcel::cuda {

struct KernelRun {
  std::string name;
  uint64_t start = 0, end = 0; // Nanoseconds.
};

/// The process's kernels during `work`, which must wait for them, in the order that they started.
std::vector<KernelRun> traceKernels(const std::function<void()> &work);

} // namespace mlxcel::cuda
