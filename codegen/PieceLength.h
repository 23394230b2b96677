// How much of a prompt a model reads in one step.
#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <span>

namespace mlxcel {

/// `prefill` is the shape of each launch that reads a prompt.
int longestPiece(std::span<const KernelShape> prefill, const Target &target);

} // namespace mlxcel
