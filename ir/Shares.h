// A rank's share of a tensor's dimension, as `dec.weight` and `dec.parameter` spell it.
#pragma once

#include "runtime/checkpoint/Chunks.h"
#include "runtime/plan/Plan.h"

#include "llvm/ADT/ArrayRef.h"

namespace mlxcel::dec {

inline Share shareOf(std::optional<llvm::ArrayRef<int64_t>> attribute) {
  return attribute && !attribute->empty() ? Share{attribute->front(), attribute->drop_front().vec()}
                                          : Share();
}

/// A matrix's columns can be cut at the multiples of this, and no weight changes.
inline int64_t columnUnitOf(const Format &format) {
  return format.isFloat() ? 1 : int64_t{ChunkWeights} * chunkShape(format).chunksPerGroup;
}

} // namespace mlxcel::dec
