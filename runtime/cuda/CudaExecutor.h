#pragma once

#include "runtime/cuda/Handles.h"
#include "runtime/plan/Executor.h"

namespace mlxcel::cuda {

/// The GPU memory that `makeExecutor` allocates.
uint64_t executorBytes(const Plan &plan, Capacity capacity);

std::unique_ptr<Executor> makeExecutor(const Context &context, const Plan &plan,
                                       std::span<const Checkpoint *const> checkpoints,
                                       Capacity capacity, int hostThreads);

} // namespace mlxcel::cuda
