// The size of each kind of state. The compiler plans buffers by these, and kernels index by them.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels {

/// Caches grow in blocks of this many positions. A page is one block of every paged cache.
constexpr int CacheBlock = 64;

/// The most rows of one sequence in a decode step: a prompt's tail, or its newest token and the
/// drafts. They size every slot's rings, so a plan takes the usual number unless it needs more.
constexpr int UsualSequenceRows = 16, MaxSequenceRows = 32;

/// How many positions back a convolution may read.
constexpr int MaxLag = 9;

/// A GPU stores a recurrent state only at multiples of this many positions. Replaying the rest
/// from the log costs far less than writing the state back at every step.
constexpr int StatePeriod = 4;

// These are rings of positions, long enough that what a step reads never meets what it writes.
/// A convolution's inputs: the step's own, and those that its first row reads.
constexpr int historyRing(int sequenceRows) { return MaxLag + sequenceRows; }
/// A recurrence's updates: the step's own, and those that it replays. These are the last step's,
/// and on a GPU up to `StatePeriod - 1` before them.
constexpr int logRing(int sequenceRows) { return 2 * sequenceRows + StatePeriod; }

constexpr int blocksOf(int positions) { return (positions + CacheBlock - 1) / CacheBlock; }

// A cache holds float16, or codes of 8 or 4 `bits` with a float16 scale for each chunk of a head.
// CacheCodes.h says how those are made. An entry is one head's key, or its value.
constexpr int CacheChunk = 32;

constexpr int cacheChunks(int headSize) { return (headSize + CacheChunk - 1) / CacheChunk; }

constexpr int entryCodeBytes(int headSize, int bits) {
  return bits == 16 ? 2 * headSize : cacheChunks(headSize) * CacheChunk * bits / 8;
}

constexpr int entryScaleBytes(int headSize, int bits) {
  return bits == 16 ? 0 : 2 * cacheChunks(headSize);
}

constexpr int entryBytes(int headSize, int bits) {
  return entryCodeBytes(headSize, bits) + entryScaleBytes(headSize, bits);
}

/// One block's `sides`: its keys and values or, in a latent cache, its keys alone.
constexpr u64 cacheBlockBytes(u64 kvHeads, int headSize, int bits, int sides) {
  return sides * kvHeads * CacheBlock * entryBytes(headSize, bits);
}

/// Sparse attention takes positions in runs, none of which spans two blocks.
constexpr bool isRunSpan(i64 span) { return span > 0 && CacheBlock % span == 0; }

/// The float16 keys of one block's runs.
constexpr u64 runKeysBytes(u64 size, int span) { return 2 * size * (CacheBlock / span); }

/// A piece appends all its keys before it attends, so a window's ring needs this much more room.
constexpr int ringSlack(int prefillRows) {
  return prefillRows > MaxSequenceRows ? prefillRows : MaxSequenceRows;
}

constexpr int ringBlocks(int window, int prefillRows) {
  return window ? blocksOf(window + ringSlack(prefillRows)) : 0;
}

constexpr u64 recurrentFloats(u64 heads, u64 keySize, u64 valueSize) {
  return heads * keySize * valueSize;
}

/// One head's update: a key, a change for each value column, and a decay, padded to a vector.
constexpr int logEntryFloats(int keySize, int valueSize) { return keySize + valueSize + 4; }

constexpr u64 logFloats(int ring, u64 heads, int keySize, int valueSize) {
  return ring * heads * logEntryFloats(keySize, valueSize);
}

} // namespace mlxcel::kernels
