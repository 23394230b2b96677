#pragma once

#include "mlir/IR/AffineMap.h"

#include <optional>
#include <string>

namespace mlxcel {

/// A hook's index map as an expression in `column` and `lane`. See kernels/common/Hook.h.
std::string printIndex(mlir::AffineMap columns);

/// The index of lane 0, if the lanes read adjacent columns from a multiple of 4.
std::optional<std::string> printQuadStart(mlir::AffineMap columns);

} // namespace mlxcel
