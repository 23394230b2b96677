// The sizes by which a GPU's recurrence takes a piece of a prompt. Its schedule and
// kernels/cuda/recurrence/ both go by them.
#pragma once

#include "kernels/common/Slabs.h"

namespace mlxcel::kernels::recurrence {

/// The positions that the state takes in at once: the depth of one `mma`.
constexpr int ChunkRows = 16;

/// A warp of the scan holds this many value columns of a head's state: the rows of one `mma`.
constexpr int WarpColumns = 16;
constexpr int ScanWarps = 4, ScanColumns = ScanWarps * WarpColumns;

/// A key or a query is staged as this many bfloat16, and then as many for what they leave of it.
MLXCEL_CONSTEXPR int paddedKeySize(int keySize) { return roundUp(keySize, 16); }

/// How the positions of a chunk act on each other, in one head. Chunk.h explains it.
struct alignas(16) ChunkMixing {
  /// Of `ChunkRows` squared, split and laid out for `mma`: [8 rows][lane][register].
  using Matrix = u32[ChunkRows / 8][32][4];
  Matrix solver, scores;
  float decaySinceStart[ChunkRows], decayToEnd[ChunkRows];
};

/// What the scan holds of one chunk. Each row of a key, a query or values ends in 16 spare bytes,
/// which put those that a warp reads at once in different banks.
MLXCEL_CONSTEXPR int scanStageBytes(int keySize) {
  return ChunkRows * (2 * (4 * paddedKeySize(keySize) + 16) + 4 * ScanColumns + 16) +
         int(sizeof(ChunkMixing));
}

/// Of shared memory, for each warp that makes a `ChunkMixing`.
constexpr int MixingWorkBytes = 2 * 4 * ChunkRows * ChunkRows;

} // namespace mlxcel::kernels::recurrence
