#pragma once

#include "runtime/cuda/Handles.h"
#include "runtime/plan/Executor.h"

namespace mlxcel::cuda {

class Group;

/// The GPU memory that `makeExecutor` allocates.
uint64_t executorBytes(const Plan &plan, Capacity capacity);

std::unique_ptr<Executor> makeExecutor(const Context &context, const Plan &plan,
                                       std::span<const Checkpoint *const> checkpoints,
                                       Capacity capacity, int hostThreads,
                                       const Group *group = nullptr);

} // namespace mlxcel::cuda
