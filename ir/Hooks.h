// Reads a `dec.kernel`: which map is which hook, and which argument is which operand.
#pragma once

#include "ir/Dec.h"
#include "ir/KernelShape.h"

namespace mlxcel::dec {

/// That the kernel is an anchor with hooks which its skeleton can run.
mlir::LogicalResult verifyHooks(KernelOp kernel);

/// Its maps in order.
llvm::SmallVector<MapOp> hooksOf(KernelOp kernel);
/// "QueryHook", or "EpilogueHook2" for the second of its role.
std::string hookName(MapOp hook);

/// The anchors' results that a map reads, in the order of its `anchor[]`. None for an input hook.
llvm::SmallVector<mlir::Value> anchorResultsOf(MapOp map);

/// The anchor that chooses the skeleton of a kernel or a fusion. Null for a map alone.
Anchor mainAnchor(mlir::Operation *kernel);
llvm::StringRef skeletonOf(mlir::Operation *kernel);

/// A kernel's operands are its arguments, then the tensors that it yields. -1 for any other value.
int operandIndex(mlir::Value value);

KernelShape shapeOf(KernelOp kernel);

/// A digest of what the kernel computes: not of its name, its labels or its tiles.
std::string keyOf(KernelOp kernel);
/// A digest of its anchors alone, under which tuning keeps its tiles. Tiles decide the order of
/// summation, so a kernel must keep them where a drafter has it store one more result.
std::string tuningKeyOf(KernelOp kernel);

} // namespace mlxcel::dec
