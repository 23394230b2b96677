// What ranks compare before they run together. Each works out all that is not split for itself, so
// any difference would show only as wrong text.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Plan.h"

namespace mlxcel::ranks {

/// This release, and the kind of machine.
std::string releaseName();

/// Of its config, its tensors' shapes and a row of each. So a fine-tune has another.
std::string identityOf(const Checkpoint &checkpoint);

/// Of the buffers, programs and tiles, which are alike in all the ranks' plans.
std::string outlineOf(const Plan &plan);

} // namespace mlxcel::ranks
