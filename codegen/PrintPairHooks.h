// Prints attention's score and mask as the structs that kernels/common/Hook.h describes.
#pragma once

#include "codegen/OperandNames.h"

namespace mlxcel {

/// `ScoreHook` and `MaskHook`, as far as the kernel has them.
std::string printPairHooks(dec::KernelOp kernel, const OperandNames &operands);

} // namespace mlxcel
