// Memory that the CPU's kernels share with the loader and with their schedules.
#pragma once

#include "kernels/common/Arguments.h"

namespace mlxcel::kernels::cpu {

constexpr int CacheLine = 64;
/// The widest vector, in floats. Buffers that vectors run over are padded to it.
constexpr int MaxLanes = 16;

constexpr int padded(int floats) { return (floats + MaxLanes - 1) / MaxLanes * MaxLanes; }

/// What a weight operand points to.
struct Matrix {
  /// Float weights are row-major, where the checkpoint has them. Quantised ones are tiles.
  const u8 *data;
  u64 expertBytes;
  /// Decodes one row from the checkpoint. Null for tiles, whose pages of the file are dropped.
  void (*readRow)(const Matrix &matrix, int row, float *values);
};

/// A tile is one quantised row for each lane of a vector or two, and is read once from start to
/// end. It is a run of groups: the halves of the group field, each chunk's field, then each chunk's
/// words, every one of them for all the lanes. Rows past the matrix's end are zero bytes.
struct TileLayout {
  int lanes;
  int words, fieldBytes, groupFieldBytes, chunksPerGroup; // As in the format's decoder.

  constexpr int fieldOffset(int chunk) const {
    return lanes * (groupFieldBytes + chunk * fieldBytes);
  }
  constexpr int wordOffset(int chunk, int word) const {
    return fieldOffset(chunksPerGroup) + 4 * lanes * (chunk * words + word);
  }
  constexpr int groupBytes() const { return wordOffset(chunksPerGroup, 0); }
  constexpr u64 tileBytes(int columns) const {
    return u64(columns / 32 / chunksPerGroup) * groupBytes();
  }
};

/// 32 activations as signed bytes.
struct InputChunk {
  u32 codes[8];
  float scale;
  float sum; // Of the codes, as are the next two.
  float halfSums[2];
};

/// A `prefetch` from `FarPrefetch` on, which is a power of two, asks for all the pages of a window
/// of that size at once. Intel's cores then keep a fifth more in flight. AMD's do not.
constexpr int UsualPrefetch = 8192, FarPrefetch = 32768;

/// The most input rows that meet a weight in one pass over it.
constexpr int MaxBatch = 64;

/// Some of the (row, choice) pairs that chose one expert. Pair p is row p / Count, choice p %
/// Count.
struct ExpertBatch {
  int expert;
  int count;
  int pairs[MaxBatch];
};

/// What one split of the cache gives one query: these, then the weighted values.
struct AttentionSums {
  float weights[MaxLanes]; // Their sum is the softmax's denominator.
  float largest[MaxLanes]; // The first is the score that they are relative to.
};

/// Value columns that a recurrence takes at a time are at most this many.
constexpr int MaxStrip = 2 * MaxLanes;

} // namespace mlxcel::kernels::cpu
