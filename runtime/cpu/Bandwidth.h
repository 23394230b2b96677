#pragma once

#include "runtime/cpu/ThreadPool.h"

namespace mlxcel::cpu {

/// The best of several passes of the pool over `bytes` of fresh memory.
double measureReadBytesPerSecond(ThreadPool &pool, uint64_t bytes);

} // namespace mlxcel::cpu
