// Prints a map as the struct that kernels/common/Hook.h describes. Every target takes the same
// text.
#pragma once

#include "codegen/OperandNames.h"

namespace mlxcel {

/// With `remembers`, its `store` also writes the histories that it reads. That is safe for a decode
/// step's few rows; a prefill piece could overwrite entries that its first rows have yet to read.
std::string printHook(dec::MapOp map, const OperandNames &operands, int historyRing,
                      bool remembers);

constexpr const char *RememberHookName = "RememberHook";
/// A hook that only writes the last rows of `past`'s input to its history, for after a prefill.
std::string printRememberHook(dec::PastOp past, const OperandNames &operands, int historyRing);

} // namespace mlxcel
