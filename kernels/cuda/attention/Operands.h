// Decode attention's keys and values in shared memory, as operands of `mma`s. They are the tiles
// that come from the cache, and `fresh` entries for the positions from `Span::cachedEnd` on.
//
//   fetch<Threads>(...), replace(...)   As for `Tiles`.
//   clear<Threads>()                    Before anything is written: zeroes what pads a head.
//   fresh(index, side)                  Where to write such an entry.
//   open<Threads>(span)                 By the whole block, after the copies' barrier.
//   loadQueries(fragments, column)      32 columns of each head, folded as for `loadFolded`.
//   key(span, index)                    For 8 positions from `index`. With it,
//   loadKeys(fragments, key, column)    gives the same columns in the same order.
//   value(span, index)                  For 32 positions. With it,
//   loadValues(fragments, value, start) gives 8 columns, of which a lane's sums are those from
//   columnOf(start)                     this one on.
#pragma once

#include "kernels/cuda/attention/Tiles.h"

namespace mlxcel::kernels::attention {

/// One tile's keys or values: its buffer and first position, and where the sequence's parts end.
struct Span {
  u32 buffer;
  Side side;
  int first, cachedEnd, end;
};

/// 8 heads by 32 columns as the mma's 16 by 16: the first 16 columns above the others. The top of
/// one product and the bottom of the next then add up to the whole, and no register is moved.
template <int Width>
MLXCEL_INLINE void loadFolded(u32 (&fragments)[4], const u16 (&heads)[8][Width], int column) {
  const int lane = laneIndex();
  loadMatrices(fragments, &heads[lane % 8][column + (lane & 8) * 2 + lane / 16 * 8]);
}

template <typename Shape, int Count, int Buffers, int FreshRows>
struct HalfOperands : Tiles<Shape, Count, Buffers> {
  u16 freshHalves[Shape::Sides * FreshRows][Pitch<Shape>];
  u16 queries[8][Pitch<Shape>];

  template <int Threads>
  MLXCEL_INLINE void clear() {
    clearPadding<Shape, Threads, Buffers * Count + Shape::Sides * FreshRows + 8>(this->halves[0]);
  }

  MLXCEL_INLINE u16 *fresh(int index, Side side) {
    return freshHalves[Shape::Sides * index + side];
  }

  template <int Threads>
  MLXCEL_INLINE void open(const Span &) {}

  MLXCEL_INLINE void loadQueries(u32 (&fragments)[4], int column) const {
    loadFolded(fragments, queries, column);
  }

  MLXCEL_INLINE const u16 *key(const Span &span, int index) {
    return entry(span, (index + laneIndex() % 8) % Count) + laneIndex() / 8 * 8;
  }
  static MLXCEL_INLINE void loadKeys(u32 (&fragments)[4], const u16 *key, int column) {
    loadMatrices(fragments, key + column);
  }

  MLXCEL_INLINE const u16 *value(const Span &span, int index) {
    return entry(span, index + laneIndex());
  }
  static MLXCEL_INLINE void loadValues(u32 (&fragments)[4], const u16 *value, int start) {
    loadMatrices<true>(fragments, value + start);
  }
  static MLXCEL_INLINE int columnOf(int start) { return start + laneIndex() % 4 * 2; }

private:
  /// Positions past the end repeat the last, so that their zero weights meet no NaN.
  MLXCEL_INLINE const u16 *entry(const Span &span, int index) {
    const int position = span.first + index < span.end ? span.first + index : span.end - 1;
    if (position >= span.cachedEnd)
      return fresh(position - span.cachedEnd, span.side);
    return this->rows(span.buffer) + (position - span.first) * Pitch<Shape>;
  }
};

/// A warp expands the codes that it multiplies, in its registers.
template <typename Shape, int Count, int Buffers, int FreshRows>
struct CodeOperands : CodeTiles<Shape, Count, Buffers> {
  using Base = CodeTiles<Shape, Count, Buffers>;
  static constexpr u32 Bits = Shape::CacheBits, PairsPerWord = 16 / Bits;

  u8 freshCodes[Shape::Sides * FreshRows][Base::CodeBytes];
  u16 freshScales[Shape::Sides * FreshRows][Base::Chunks];
  alignas(16) u16 queries[8][Pitch<Shape>];

  template <int Threads>
  MLXCEL_INLINE void clear() {
    clearPadding<Shape, Threads, 8>(queries[0]);
  }

  MLXCEL_INLINE QuantisedEntry fresh(int index, Side side) {
    return {freshCodes[Shape::Sides * index + side], freshScales[Shape::Sides * index + side], 1};
  }

  /// Completes a tile that the cache does not fill. Past the end, a scale of zero hides any code.
  template <int Threads>
  MLXCEL_INLINE void open(const Span &span) {
    if (span.first + Count <= span.cachedEnd)
      return;
    constexpr u32 ChunkPieces = Bits / 4;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < Count * Base::Chunks; i += Threads) {
      const u32 index = i % Count, chunk = i / Count;
      const int position = span.first + int(index);
      const QuantisedEntry to = this->entry(span.buffer, span.first, index);
      if (position >= span.end) {
        to.scale(chunk) = 0;
      } else if (position >= span.cachedEnd) {
        const QuantisedEntry from = fresh(position - span.cachedEnd, span.side);
        to.scale(chunk) = from.scale(chunk);
#pragma unroll
        for (u32 piece = 0; piece < ChunkPieces; ++piece)
          reinterpret_cast<uint4 *>(to.codes)[chunk * ChunkPieces + piece] =
              reinterpret_cast<const uint4 *>(from.codes)[chunk * ChunkPieces + piece];
      }
    }
    __syncthreads();
  }

  /// A lane takes 8 adjacent columns, here and of the keys.
  MLXCEL_INLINE void loadQueries(u32 (&fragments)[4], int column) const {
    const auto pairs = loadVector<4>(
        reinterpret_cast<const u32 *>(&queries[laneIndex() / 4][column + laneIndex() % 4 * 8]));
#pragma unroll
    for (int i = 0; i < 4; ++i)
      fragments[i] = pairs.at[i];
  }

  MLXCEL_INLINE QuantisedEntry key(const Span &span, int index) {
    return this->entry(span.buffer, span.first,
                       (Count < 64 ? u32(index) % Count : index) + laneIndex() / 4);
  }
  static MLXCEL_INLINE void loadKeys(u32 (&fragments)[4], const QuantisedEntry &key, int column) {
    const auto pairs = expandCodes<Bits>(key.codes + (column / 8 + laneIndex() % 4) * Bits,
                                         key.scale(column / CacheChunk));
#pragma unroll
    for (int i = 0; i < 4; ++i)
      fragments[i] = pairs.at[i % 2 * 2 + i / 2];
  }

  MLXCEL_INLINE QuantisedEntry value(const Span &span, int index) {
    return this->entry(span.buffer, span.first, index);
  }

  /// Transposed, each half of a register is half a word of one position. The 8 columns are one pair
  /// from each word of a 16-byte piece.
  static MLXCEL_INLINE void loadValues(u32 (&fragments)[4], const QuantisedEntry &value,
                                       u32 start) {
    loadMatrices<true>(fragments,
                       value.codes + laneIndex() * Base::CodePitch + start / 8 / PairsPerWord * 16);
    const u16 *scales = &value.scale(start / CacheChunk) + laneIndex() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4; ++i, scales += 8) {
      // A window's tile may start at an odd position.
      const u32 both = Shape::Window != 0 ? scales[0] | u32(scales[1]) << 16
                                          : *reinterpret_cast<const u32 *>(scales);
      fragments[i] = expandPair<Bits>(fragments[i], start / 8 % PairsPerWord, both);
    }
  }
  static MLXCEL_INLINE int columnOf(u32 start) {
    return 2 * ((start / 8 / PairsPerWord * 4 + laneIndex() % 4) * PairsPerWord +
                start / 8 % PairsPerWord);
  }
};

template <typename Shape, int Count, int Buffers, int FreshRows, int Bits = Shape::CacheBits>
struct Operands : CodeOperands<Shape, Count, Buffers, FreshRows> {};

template <typename Shape, int Count, int Buffers, int FreshRows>
struct Operands<Shape, Count, Buffers, FreshRows, 16>
    : HalfOperands<Shape, Count, Buffers, FreshRows> {};

} // namespace mlxcel::kernels::attention
