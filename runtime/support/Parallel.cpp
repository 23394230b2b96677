#include "runtime/support/Parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace mlxcel {

void parallelFor(size_t count, const std::function<void(size_t)> &body) {
  cpu_set_t allowed;
  const size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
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
