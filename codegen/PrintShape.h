#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <string>

namespace mlxcel {

/// The shape as a type of kernels/common/Shapes.h.
std::string printShape(const KernelShape &shape, const Target &target);

/// A ring holds its window and a whole prefill piece, since a piece appends before it attends.
int ringBlocks(int window, const Target &target);

} // namespace mlxcel
