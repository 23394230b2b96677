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

/// A kernel's operand, as a pointer to `element`.
std::string printPointer(mlir::Value operand, const char *element);

/// A column of a kernel's operand: of row `row`, unless it is the same for every row.
std::string printElement(mlir::Value tensor, const std::string &column);

} // namespace mlxcel
