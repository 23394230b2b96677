// The C++ expressions that every kind of hook is made of.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <string>

namespace mlxcel {

/// An op of `arith` or `math`. An `Error` names one that hooks cannot hold.
std::string printArithmetic(mlir::Operation *op,
                            llvm::function_ref<std::string(mlir::Value)> printOperand);

/// With every bit.
std::string printConstant(mlir::arith::ConstantOp op);

const char *typeName(mlir::Type type);

} // namespace mlxcel
