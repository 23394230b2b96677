// What the cores can do at best, as the pool's threads measure it.
#pragma once

#include "runtime/cpu/ThreadPool.h"

#include <string_view>

namespace mlxcel::cpu {

/// The best of several passes of the pool over `bytes` of fresh memory.
double measureReadBytesPerSecond(ThreadPool &pool, uint64_t bytes);

/// Likewise through a loop of float32 multiply-adds, in the vectors of `isa`, which is one of
/// `cpuInstructionSets`.
double measureFloatProductsPerSecond(ThreadPool &pool, std::string_view isa);

} // namespace mlxcel::cpu
