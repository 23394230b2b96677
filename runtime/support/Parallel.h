#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>

namespace mlxcel {

/// One for each allowed CPU that a container's quota pays for. Each may run a compiler, and a small
/// container on a large host has no memory for one a CPU. `root` holds proc/ and sys/.
size_t parallelThreads(const std::filesystem::path &root = "/");

/// Calls `body` for each index below `count` on that many short-lived threads, and rethrows the
/// first error. For loading and compiling; kernels run on the CPU runtime's pool.
void parallelFor(size_t count, const std::function<void(size_t)> &body);

} // namespace mlxcel
