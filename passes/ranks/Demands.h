// Which columns of each value each rank needs, found backwards from the results.
//
// All that a step gives out is needed whole, and so at first is all that leads to it. The walk
// looks for matmuls to cut: each rank then needs only some columns of the input, hence only some
// heads, and in the end only some rows of the matrices before those. Any choice of cuts is correct.
// What does not divide evenly is needed whole again, and so is replicated.
#pragma once

#include "ir/Dec.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringMap.h"

namespace mlxcel::dec {

/// Some of a tensor's columns, or of its heads.
using Held = llvm::BitVector;
/// What each rank holds. All hold equally many, so that their plans are alike.
using Division = llvm::SmallVector<Held, 2>;

/// The heads, of `size` columns each, that have any of these columns.
Held headsOf(const Held &columns, int64_t size);
Held columnsOf(const Held &heads, int64_t size);
/// Of slices of `width` columns side by side, the columns that are held in any.
Held inAnySlice(const Held &columns, int64_t width);
/// The key heads that these of a recurrence's value heads use.
Held keyHeadsOf(const Held &heads, int64_t keyHeads, bool tiled);

/// The name of the state that a value is a version of.
llvm::StringRef stateNameOf(mlir::Value state);

struct Demands {
  llvm::DenseMap<mlir::Value, Division> columns;
  llvm::StringMap<Division> heads; // Of each cache and recurrent state, which entries share.
  /// Each rank takes these columns of the matmul's input, and their results are added.
  llvm::DenseMap<mlir::Operation *, Division> cutInputs;
  /// Each rank gives these columns of the result, and they are put side by side.
  llvm::DenseMap<mlir::Operation *, Division> cutResults;
};

/// The module must be decomposed, and not yet fused.
Demands findDemands(mlir::ModuleOp module, int ranks);

} // namespace mlxcel::dec
