#pragma once

#include <cstddef>
#include <functional>

namespace mlxcel {

/// Calls `body` for each index below `count` on short-lived threads, and rethrows the first error.
/// For loading and compiling; kernels run on the CPU runtime's pool.
void parallelFor(size_t count, const std::function<void(size_t)> &body);

} // namespace mlxcel
