// Where a quantised matrix's chunks lie on a GPU. The loader writes this and the kernels read it.
//
// A step is 8 rows by 4 chunks: one chunk for each lane of a warp, lane 4 * row + chunk. A slab is
// one or two steps and their group fields, contiguous, so that a warp copies it in 16-byte pieces.
// A tile is the slabs of 8 rows, in order. Rows and columns are padded with zero bytes. Each expert
// is a matrix of its own. Float matrices stay row-major, with rows padded to `FloatPitch` values.
#pragma once

#include "kernels/common/Platform.h"

#ifdef __CUDACC__
#define MLXCEL_CONSTEXPR __host__ __device__ constexpr
#else
#define MLXCEL_CONSTEXPR constexpr
#endif

namespace mlxcel::kernels {

constexpr int TileRows = 8;
constexpr int StepColumns = 128;
constexpr int FloatPitch = 64;
/// A head's matrix has a multiple of this many rows, so that no target's tile spans two heads.
constexpr int HeadRowsUnit = 32;

MLXCEL_CONSTEXPR int ceilDiv(int value, int divisor) { return (value + divisor - 1) / divisor; }
MLXCEL_CONSTEXPR int roundUp(int value, int multiple) {
  return ceilDiv(value, multiple) * multiple;
}

/// Where a task starts, when each `Slabs` slabs are cut into `Split` tasks of nearly one length.
template <u32 Slabs, u32 Split>
MLXCEL_CONSTEXPR u32 taskStart(u32 task) {
  return Slabs % Split == 0 ? task * (Slabs / Split)
                            : task / Split * Slabs + task % Split * Slabs / Split;
}

/// Into how many groups of one expert, and up to `groupRows` rows, a step's choices may fall.
MLXCEL_CONSTEXPR int mostExpertGroups(int choices, int experts, int groupRows) {
  const int most = experts + choices / groupRows;
  return choices < most ? choices : most;
}

struct SlabLayout {
  int words, fieldBytes, groupFieldBytes, chunksPerGroup; // As in the format's decoder.
  int columns;

  MLXCEL_CONSTEXPR int steps() const { return ceilDiv(columns, StepColumns); }
  MLXCEL_CONSTEXPR int stepsPerSlab() const { return steps() % 2 ? 1 : 2; }
  MLXCEL_CONSTEXPR int slabsPerTile() const { return steps() / stepsPerSlab(); }
  MLXCEL_CONSTEXPR int stepBytes() const { return 32 * (4 * words + fieldBytes); }
  MLXCEL_CONSTEXPR int groupsPerSlab() const { return 4 * stepsPerSlab() / chunksPerGroup; }
  MLXCEL_CONSTEXPR int slabBytes() const {
    return stepsPerSlab() * stepBytes() + TileRows * groupsPerSlab() * groupFieldBytes;
  }
  MLXCEL_CONSTEXPR u64 tileBytes() const { return u64(slabsPerTile()) * slabBytes(); }
  MLXCEL_CONSTEXPR u64 matrixBytes(int rows) const { return ceilDiv(rows, TileRows) * tileBytes(); }

  /// A lane's words lie in pieces of 4, then 2, then 1: one vector load each.
  MLXCEL_CONSTEXPR int pieceWords(int word) const {
    return word < words / 4 * 4 ? 4 : word < words / 2 * 2 ? 2 : 1;
  }

  // Offsets within a slab.
  MLXCEL_CONSTEXPR int wordOffset(int step, int lane, int word) const {
    const int piece = pieceWords(word), start = word / piece * piece;
    return step * stepBytes() + 4 * (32 * start + lane * piece + word - start);
  }
  MLXCEL_CONSTEXPR int fieldOffset(int step, int lane) const {
    return step * stepBytes() + 128 * words + lane * fieldBytes;
  }
  MLXCEL_CONSTEXPR int groupFieldOffset(int step, int lane) const {
    const int group = (4 * step + lane % 4) / chunksPerGroup;
    return stepsPerSlab() * stepBytes() + (group * TileRows + lane / 4) * groupFieldBytes;
  }
};

} // namespace mlxcel::kernels
