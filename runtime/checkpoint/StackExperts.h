#pragma once

#include "runtime/checkpoint/TensorTable.h"

namespace mlxcel {

/// Makes one tensor `A.experts.B` of the matrices `A.experts.0.B`, `A.experts.1.B` and so on,
/// without moving their bytes. A set with a gap, or of unequal shapes or formats, stays as it is.
void stackExperts(TensorTable &table, const Path &place);

/// Likewise makes one matrix `A.B` of the rows of `A.shard_0.B`, `A.shard_1.B` and so on, of which
/// the last may be shorter.
void joinShards(TensorTable &table, const Path &place);

} // namespace mlxcel
