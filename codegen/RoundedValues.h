// A long piece's dense products take their inputs as bfloat16. Where such an input is just another
// matmul's result, as between an MLP's two, that one's epilogue stores it so. This saves a pass
// over the widest of the activations, and changes no bit.
#pragma once

#include "codegen/Schedule.h"
#include "ir/Dec.h"

namespace mlxcel {

/// Gives a launch's kernel if it runs on a GPU as part of a long piece, and else null.
using LongPieceKernel = llvm::function_ref<dec::KernelOp(dec::LaunchOp)>;

RoundedOperands roundedOperandsOf(dec::LaunchOp launch, LongPieceKernel kernelOf);

} // namespace mlxcel
