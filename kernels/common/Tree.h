// A segment's rows may form a tree of drafts, in which each comes after its parent. A row sees only
// its ancestors, and its `position` is the one that it has if its path is accepted.
//
// Bit k of `Row::bypassed` is set if the row k + 1 before this one is in its segment, but is no
// ancestor. So it is 0 in a chain of any length, and along a tree's first path.
//
// Rows of one depth share a position. Each therefore keeps its state at its *place*: the position
// that it would have in a chain. Settle.h moves an accepted path from its places to its positions.
#pragma once

#include "kernels/common/Arguments.h"
#include "kernels/common/Math.h"

namespace mlxcel::kernels {

MLXCEL_INLINE int placeOf(const Row &row) { return row.position + math::countOnes(row.bypassed); }

/// How many rows of its segment come before it.
MLXCEL_INLINE int indexInSegment(const Row &row) { return placeOf(row) - row.first; }

/// How many rows back its ancestor lies that is `lag` positions earlier, and within the segment.
/// It has no branch for a constant `lag`, so that a loop over a hook still vectorises.
MLXCEL_INLINE int rowsBack(const Row &row, int lag) {
  if (lag <= 0)
    return lag;
  u32 ancestors = ~row.bypassed;
  for (int nearer = 1; nearer < lag; ++nearer)
    ancestors &= ancestors - 1;
  return 1 + math::lowestOne(ancestors | 1U << 31);
}

/// Where a row finds the state of a position that it sees.
MLXCEL_INLINE int placeSeenBy(const Row &row, int position) {
  return position < row.first ? position : placeOf(row) - rowsBack(row, row.position - position);
}

/// Whether the row before it in its segment is not its parent.
MLXCEL_INLINE bool beginsBranch(const Row &row) { return row.bypassed & 1; }

} // namespace mlxcel::kernels
