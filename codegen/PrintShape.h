#pragma once

#include "codegen/OperandNames.h"
#include "codegen/Schedule.h"

#include <string>

namespace mlxcel {

/// The shape as a type of kernels/common/Shapes.h, with its arguments labelled.
std::string printShape(const KernelShape &shape, const ScheduleRequest &request,
                       const OperandNames &operands);

} // namespace mlxcel
