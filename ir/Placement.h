// In a GPU's module, the ops, fusions and kernels that carry `dec.host` run on the CPU.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlxcel::dec {

constexpr llvm::StringLiteral HostAttribute = "dec.host";

inline bool isOnHost(mlir::Operation *op) { return op && op->hasAttr(HostAttribute); }

inline void placeOnHost(mlir::Operation *op) {
  op->setAttr(HostAttribute, mlir::UnitAttr::get(op->getContext()));
}

} // namespace mlxcel::dec
