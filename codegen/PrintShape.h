#pragma once

#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <string>

namespace mlxcel {

/// The shape as a type of kernels/common/Shapes.h.
std::string printShape(const KernelShape &shape, const Target &target);

} // namespace mlxcel
