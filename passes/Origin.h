// Where an op came from. Its location is its name in the model's IR round the scope that the model
// file gave it, and a fusion's is all of its ops' together.
#pragma once

#include "mlir/IR/Location.h"

namespace mlxcel::dec {

mlir::Location withOpName(mlir::Location location, llvm::StringRef name);

/// "layers.3.mlp", or nothing.
llvm::StringRef scopeOf(mlir::Location location);

/// "layers.3.mlp: rms_norm matmul silu"
std::string originOf(mlir::Location location);

} // namespace mlxcel::dec
