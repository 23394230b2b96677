#pragma once

#include "codegen/OperandNames.h"
#include "ir/KernelShape.h"
#include "runtime/plan/Target.h"

#include <string>

namespace mlxcel {

/// The shape as a type of kernels/common/Shapes.h, with its arguments labelled.
std::string printShape(const KernelShape &shape, const Target &target,
                       const OperandNames &operands);

} // namespace mlxcel
