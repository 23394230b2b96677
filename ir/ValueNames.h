// Names that tell a reader what a value is, for dumps and for generated source. They follow from
// the IR's structure and its tensors' names, and change nothing that it computes. Each is made of
// lower-case letters, digits and underscores, and starts with a letter.
#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

/// What a map of a kernel is for: "query", "input", "epilogue" and so on.
llvm::StringRef roleOf(MapOp hook);

/// "attn_qkv_out", for a `dec.weight` of an entry.
std::string nameOfProduct(mlir::Value weight);

/// Null if nothing launches it.
LaunchOp firstLaunchOf(KernelOp kernel);

/// One for each of the kernel's operands, as its first launch has them. They may repeat.
std::vector<std::string> operandNames(KernelOp kernel);

/// Gives values their names as locations, from which MLIR's printer can take them.
void locateByName(mlir::ModuleOp module);

} // namespace mlxcel::dec
