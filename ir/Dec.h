// The `dec` dialect.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlxcel::dec {

/// No tensor is wider, which keeps a column's arithmetic within 32 bits.
constexpr int64_t MaxWidth = 1 << 22;

/// On the module: integers that become `Plan::properties`.
constexpr llvm::StringLiteral PropertiesAttribute = "dec.properties";

/// What an op does to some memory. One that writes may read too.
enum class Access { None, Read, Write };

bool isFloatRows(mlir::Type type);
bool isIdRows(mlir::Type type);
/// A parameter or a constant: the same for every row.
bool isVector(mlir::Type type);
bool isState(mlir::Type type);

int64_t widthOf(mlir::Value tensor);
mlir::RankedTensorType rowsType(mlir::MLIRContext *context, int64_t width);

} // namespace mlxcel::dec

#include "ir/Dialect.h.inc"
#include "ir/Interfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/Types.h.inc"
#define GET_OP_CLASSES
#include "ir/Ops.h.inc"
