// How much of a prompt a model reads in one step.
#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <span>

namespace mlxcel {

struct PieceLengths {
  int usual;   // Its memory is taken at the start,
  int longest; // and this one's once a prompt needs it.
};

/// `trunk` is the shape of each of the model's launches, but its head's.
PieceLengths pieceLengths(std::span<const KernelShape> trunk, const Target &target);

} // namespace mlxcel
