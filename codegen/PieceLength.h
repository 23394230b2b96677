// How much of a prompt a model reads in one step.
#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <span>

namespace mlxcel {

/// `trunk` is the shape of each of the model's launches, but its head's.
int longestPiece(std::span<const KernelShape> trunk, const Target &target);

} // namespace mlxcel
