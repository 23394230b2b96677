// A plan's tensors in the checkpoints that it is loaded with. A tensor that is missing, or is not
// what the plan was compiled for, is an `Error`.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Plan.h"

#include <span>

namespace mlxcel {

const TensorInfo &weightTensor(const TensorSlice &slice,
                               std::span<const Checkpoint *const> checkpoints);

std::vector<float> parameterValues(const Buffer &parameter,
                                   std::span<const Checkpoint *const> checkpoints);

} // namespace mlxcel
