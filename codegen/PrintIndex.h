#pragma once

#include "mlir/IR/AffineMap.h"

#include <optional>
#include <string>

namespace mlxcel {

/// A hook's index map as an expression in `column` and `lane`. See kernels/common/Hook.h.
std::string printIndex(mlir::AffineMap columns);

/// An index as the start of four aligned elements, and its place among them.
struct QuadIndex {
  std::string start, lane;
};

/// Where four aligned columns read such elements together, or each column has four to itself, as it
/// has a convolution's taps. Then several reads share one load.
std::optional<QuadIndex> printQuadIndex(mlir::AffineMap columns);

} // namespace mlxcel
