#include "runtime/plan/DeviceLayout.h"

#include "runtime/checkpoint/Chunks.h"

namespace mlxcel {

using kernels::TileRows;

kernels::SlabLayout slabLayout(const Format &format, int64_t columns) {
  const ChunkShape chunk = chunkShape(format);
  return {chunk.words, chunk.fieldBytes, chunk.groupFieldBytes, chunk.chunksPerGroup, int(columns)};
}

uint64_t deviceTileBytes(const Format &format, int64_t columns) {
  if (format.isFloat())
    return TileRows * format.rowBytes(kernels::roundUp(int(columns), kernels::FloatPitch));
  return slabLayout(format, columns).tileBytes();
}

uint64_t deviceWeightBytes(const TensorSlice &slice) {
  return slice.experts * kernels::ceilDiv(int(slice.rows), TileRows) *
         deviceTileBytes(slice.format, slice.columns);
}

} // namespace mlxcel
