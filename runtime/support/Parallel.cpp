#include "runtime/support/Parallel.h"

#include "runtime/support/Cgroups.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <thread>
#include <vector>

namespace mlxcel {

size_t parallelThreads(const std::filesystem::path &root) {
  cpu_set_t allowed;
  const double visible = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  return size_t(std::clamp(std::ceil(cgroupCores(root).value_or(visible)), 1.0, visible));
}

void parallelFor(size_t count, const std::function<void(size_t)> &body) {
  const size_t cores = parallelThreads();
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr firstError;
  const auto work = [&] {
    for (size_t index = next++; index < count && !failed; index = next++) {
      try {
        body(index);
      } catch (...) {
        if (!failed.exchange(true))
          firstError = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < std::min(cores, count); ++i)
      helpers.emplace_back(work);
    work();
  }
  if (firstError)
    std::rethrow_exception(firstError);
}

} // namespace mlxcel
