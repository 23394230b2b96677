#pragma once

#include "mlir/IR/AffineMap.h"

#include <string>

namespace mlxcel {

/// A hook's index map as an expression in `column` and `lane`. See kernels/common/Hook.h.
std::string printIndex(mlir::AffineMap columns);

} // namespace mlxcel
