// Re-lays experts that were copied from the CPU as the GPU's kernels read them. Both layouts hold
// the same chunks, so the host keeps only its own. Grid y counts experts; see `FetchKind`.
#pragma once

#include "kernels/common/CpuLayouts.h"
#include "kernels/common/Formats.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

/// A thread moves one chunk, and a warp one step.
template <typename Format, typename Matrix>
MLXCEL_INLINE void fetchChunk(const u8 *tiles, u8 *slabs, u32 index) {
  constexpr SlabLayout To{Format::Words, Format::FieldBytes, Format::GroupFieldBytes,
                          Format::ChunksPerGroup, Matrix::Columns};
  constexpr cpu::TileLayout From{Matrix::HostLanes, Format::Words, Format::FieldBytes,
                                 Format::GroupFieldBytes, Format::ChunksPerGroup};
  const u32 lane = index % 32, step = index / 32 % To.steps(), tile = index / 32 / To.steps();
  if (tile >= ceilDiv(Matrix::Rows, TileRows))
    return;
  const u32 row = tile * TileRows + lane / 4, chunk = 4 * step + lane % 4;
  const bool exists = row < Matrix::Rows && chunk < Matrix::Columns / 32;

  const u8 *group = tiles + row / From.lanes * From.tileBytes(Matrix::Columns) +
                    chunk / From.chunksPerGroup * From.groupBytes();
  u8 *slab = slabs + tile * To.tileBytes() + step / To.stepsPerSlab() * To.slabBytes();
  const auto move = [&](auto zero, int to, int from) {
    using Word = decltype(zero);
    *reinterpret_cast<Word *>(slab + to) =
        exists ? reinterpret_cast<const Word *>(group + from)[row % From.lanes] : zero;
  };

  const int inSlab = step % To.stepsPerSlab(), inGroup = chunk % From.chunksPerGroup;
#pragma unroll
  for (int word = 0; word < Format::Words; ++word)
    move(u32(), To.wordOffset(inSlab, lane, word), From.wordOffset(inGroup, word));
  if constexpr (Format::FieldBytes == 1)
    move(u8(), To.fieldOffset(inSlab, lane), From.fieldOffset(inGroup));
  if constexpr (Format::FieldBytes == 2)
    move(u16(), To.fieldOffset(inSlab, lane), From.fieldOffset(inGroup));
  if (inGroup != 0)
    return;
  if constexpr (Format::GroupFieldBytes == 2)
    move(u16(), To.groupFieldOffset(inSlab, lane), 0);
  for (int half = 0; half < Format::GroupFieldBytes / 4; ++half)
    move(u32(), To.groupFieldOffset(inSlab, lane) + 4 * half, 4 * From.lanes * half);
}

/// A thread moves 32 values, a warp apart. Only the padding differs.
template <typename Format, typename Matrix>
MLXCEL_INLINE void fetchFloats(const u8 *rows, u8 *padded, u32 index) {
  constexpr u32 Halves = Format::Bytes / 2, Width = Matrix::Columns * Halves,
                Pitch = roundUp(Matrix::Columns, FloatPitch) * Halves;
  for (u32 i = 0; i < 32 * Halves; ++i) {
    const u32 at = (index / 32 * 32 * Halves + i) * 32 + index % 32;
    const u32 row = at / Pitch, column = at % Pitch;
    if (row < roundUp(Matrix::Rows, TileRows))
      reinterpret_cast<u16 *>(padded)[at] =
          row < Matrix::Rows && column < Width
              ? reinterpret_cast<const u16 *>(rows)[row * Width + column]
              : u16();
  }
}

template <typename Format, typename Matrix>
MLXCEL_INLINE void fetch(const Arguments &args) {
  waitForPredecessor();
  const u8 *from = operand<u8>(args, 1) + u64(blockIdx.y) * Matrix::HostBytes;
  u8 *to = operand<u8>(args, 2) + u64(blockIdx.y) * Matrix::DeviceBytes;
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  if constexpr (Format::IsFloat)
    fetchFloats<Format, Matrix>(from, to, index);
  else
    fetchChunk<Format, Matrix>(from, to, index);
}

} // namespace mlxcel::kernels
