#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel::engine {

/// `name` is "auto", "cpu", "cuda" or "cuda:N". "auto" takes the first GPU, or else the CPU.
std::unique_ptr<Device> openDevice(std::string_view name, int threads = 0,
                                   std::optional<uint64_t> gpuMemory = {});

/// The ordinal of the GPU that such a name stands for. An `Error` for the CPU.
int gpuNamed(std::string_view name);

/// A little under what is available, since the free memory moves before loading reads it again.
uint64_t plannableBytes(const Device &device);

} // namespace mlxcel::engine
