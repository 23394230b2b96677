#include "runtime/plan/HostLayout.h"

#include "runtime/checkpoint/Chunks.h"

namespace mlxcel {

kernels::cpu::TileLayout hostTileLayout(const Format &format, const Target &target) {
  // `TileRows` of kernels/cpu/Simd.h.
  const int lanes = target.isa.starts_with("avx512") ? 32 : target.isa == "portable" ? 4 : 8;
  const ChunkShape chunk = chunkShape(format);
  return {lanes, chunk.words, chunk.fieldBytes, chunk.groupFieldBytes, chunk.chunksPerGroup};
}

uint64_t hostWeightBytes(const TensorSlice &slice, bool multiplied, const Target &target) {
  if (slice.format.isFloat())
    return slice.experts * slice.rows * slice.format.rowBytes(slice.columns);
  const kernels::cpu::TileLayout layout = hostTileLayout(slice.format, target);
  const uint64_t tileBytes = layout.tileBytes(int(slice.columns));
  if (!multiplied)
    return slice.experts * slice.rows * (tileBytes / layout.lanes);
  return slice.experts * ((slice.rows + layout.lanes - 1) / layout.lanes) * tileBytes;
}

} // namespace mlxcel
