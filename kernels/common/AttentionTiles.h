// The shared memory in which a GPU's attention holds tiles of the cache. Its tile chooser, its
// schedule and kernels/cuda/attention/Tiles.h all go by these sizes.
#pragma once

#include "kernels/common/State.h"

namespace mlxcel::kernels::attention {

/// A head is padded with zeros to whole fragments. The 16 bytes after that put the rows of a
/// fragment in different banks.
constexpr int paddedSize(int headSize) { return cacheChunks(headSize) * CacheChunk; }
constexpr int sharedRowBytes(int headSize) { return 2 * paddedSize(headSize) + 16; }

/// An odd number of 16-byte pieces, to the same end.
constexpr int sharedCodeBytes(int headSize, int bits) {
  return entryCodeBytes(headSize, bits) | 16;
}

/// A warp holds the pages of this many positions, which must span all the tiles in flight.
constexpr int WindowPositions = 32 * CacheBlock;

/// Scales are copied for this many aligned positions at a time, which fill whole 16-byte pieces.
constexpr int ScaleRun = 8;

/// A window's tile may start within such a run.
constexpr int scalePositions(int positions, int window) {
  return positions + (window ? ScaleRun : 0);
}

/// Sparse attention's table of where its runs lie, and the rest after them. It comes first.
constexpr int placesBytes(int runs) { return runs ? (4 * (runs + 1) + 127) / 128 * 128 : 0; }

/// Buffers of `positions` keys or values each.
constexpr int tilesBytes(int buffers, int positions, int headSize, int bits, int window) {
  if (bits == 16)
    return buffers * positions * sharedRowBytes(headSize);
  return buffers * (positions * sharedCodeBytes(headSize, bits) +
                    scalePositions(positions, window) * entryScaleBytes(headSize, bits));
}

} // namespace mlxcel::kernels::attention
