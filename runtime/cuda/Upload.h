#pragma once

#include "runtime/cuda/DeviceBuffers.h"

namespace mlxcel::cuda {

/// Fills the weights, parameters and constants, on every core, and waits for them.
void uploadWeights(const Context &context, const Plan &plan,
                   std::span<const Checkpoint *const> checkpoints, const DeviceBuffers &buffers);

} // namespace mlxcel::cuda
