// A cut matmul leaves each rank a part of a sum. Each collective costs a trip between the GPUs, so
// the parts are carried through linear maps first: a layer's routed and shared experts take one.
#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

/// Puts a `dec.collect` after a value, and gives its users that.
void collect(mlir::Value value, int ranks, bool summed);

void collectPartialSums(EntryOp entry, llvm::DenseSet<mlir::Value> partial, int ranks);

} // namespace mlxcel::dec
