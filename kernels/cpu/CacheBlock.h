// One head's part of a cache block on the CPU: values[position][column], then
// keys[column][position]. Both of attention's products are thus sums of scalars times vectors, with
// no sum across lanes. A latent cache has only the first side.
//
// A side that is quantised ends in float16 scales[chunk][position]. Codes of 4 bits share a byte
// within their position: a key's with the next column, and a value's with the one 16 further on.
#pragma once

#include "kernels/common/CacheCodes.h"
#include "kernels/common/CpuLayouts.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

template <int Step = 1>
MLXCEL_INLINE Float mixLanes(Float values) {
  if constexpr (Step == Lanes)
    return values;
  else
    return mixLanes<2 * Step>(swapLanes<Step>(values) +
                              ((laneNumbers() & Step) != 0 ? -values : values));
}

/// The transform of CacheCodes.h, on each whole chunk of a head.
template <int HeadSize>
MLXCEL_INLINE void mixChunks(float *values, float factor) {
  MLXCEL_ROLLED
  for (float *chunk = values; chunk + CacheChunk <= values + HeadSize; chunk += CacheChunk) {
    Float vectors[CacheChunk / Lanes];
    MLXCEL_UNROLL
    for (int v = 0; v < CacheChunk / Lanes; ++v)
      vectors[v] = mixLanes(load(chunk + v * Lanes) * factor);
    MLXCEL_UNROLL
    for (int step = 1; step < CacheChunk / Lanes; step *= 2) {
      MLXCEL_UNROLL
      for (int v = 0; v < CacheChunk / Lanes; ++v)
        if (!(v & step)) {
          const Float low = vectors[v], high = vectors[v | step];
          vectors[v] = low + high;
          vectors[v | step] = low - high;
        }
    }
    __builtin_memcpy(chunk, vectors, sizeof vectors);
  }
}

/// Too large a value saturates, as infinity would turn a masked position's zero into NaN. It works
/// in whole vectors.
template <int Count>
MLXCEL_INLINE void storeHalves(u16 *to, const float *values) {
  MLXCEL_ROLLED
  for (int i = 0; i < Count; i += Lanes)
    store(to + i, toHalves(-larger(splat(-65504), -larger(splat(-65504), load(values + i)))));
}

enum class Side { Values, Keys };

/// A side is a matrix with a `line` for each position of values, and for each column of keys.
template <Side Which, int HeadSize, int Bits>
class CacheSide {
public:
  static constexpr int Bytes = CacheBlock * entryBytes(HeadSize, Bits);
  /// The floats that `append` takes, and may change. They are zero past the head's end.
  static constexpr int Padded = cacheChunks(HeadSize) * CacheChunk;

  /// As it is read, what lies `ahead` bytes further on is fetched.
  MLXCEL_INLINE CacheSide(const u8 *head, i64 ahead) : start(head + Offset), ahead(ahead) {
    MLXCEL_ROLLED
    for (int i = 0; Bits < 16 && i < Chunks * CacheBlock; i += Lanes) {
      __builtin_prefetch(start + CodeBytes + 2 * i + ahead);
      store(scales + i, fromHalves(load<Shorts>(start + CodeBytes + 2 * i)));
    }
  }

  /// Vector `v` of a line, counted from its element `first`.
  MLXCEL_INLINE Float read(int line, int first, int v) const {
    const int along = first + v * Lanes;
    const int position = IsKeys ? along : line, column = IsKeys ? line : along;
    const u8 *source = start + offsetOf(position, column);
    if (v * Lanes * most(Bits / 8, 1) % CacheLine == 0)
      __builtin_prefetch(source + ahead);
    if constexpr (Bits == 16) {
      return fromHalves(load<Shorts>(source));
    } else {
      Word codes = widen(load<cpu::Bytes>(source));
      if constexpr (Bits == 4)
        codes = codes >> nibbleOf(column) & 15;
      const float *scale = scales + u32(column) / CacheChunk * CacheBlock + position;
      return toFloat(Int(codes) - CacheCodes<Bits>::Zero) * (IsKeys ? load(scale) : splat(*scale));
    }
  }

  static MLXCEL_INLINE void append(u8 *head, int position, float *values) {
    if constexpr (Bits < 16 && IsKeys)
      mixChunks<HeadSize>(values, MixedKeyFactor);
    if constexpr (Bits == 16)
      appendHalves(head + Offset, position, values);
    else
      for (int first = 0; first < HeadSize; first += CacheChunk)
        appendChunk(head + Offset, position, first, values + first);
  }

  /// `Count` adjacent positions, from one block's head to another's.
  template <int Count>
  static MLXCEL_INLINE void copy(u8 *head, int position, const u8 *source, int sourcePosition) {
    const auto copyLines = [&](int offset, int lines, int size) {
      MLXCEL_ROLLED
      for (int line = 0; line < lines; ++line, offset += CacheBlock * size)
        __builtin_memcpy(head + offset + position * size, source + offset + sourcePosition * size,
                         Count * size);
    };
    constexpr int EntryBytes = CodeBytes / CacheBlock,
                  Size = IsKeys ? most(Bits / 8, 1) : EntryBytes;
    copyLines(Offset, EntryBytes / Size, Size);
    copyLines(Offset + CodeBytes, Bits < 16 ? Chunks : 0, 2);
  }

private:
  static constexpr bool IsKeys = Which == Side::Keys;
  static constexpr int Offset = IsKeys ? Bytes : 0, Chunks = cacheChunks(HeadSize);
  static constexpr int CodeBytes = CacheBlock * entryCodeBytes(HeadSize, Bits);

  static MLXCEL_INLINE i64 offsetOf(int position, int column) {
    if constexpr (Bits == 4)
      column = IsKeys ? column >> 1 : (column >> 5 << 4) + (column & 15);
    constexpr int Size = most(Bits / 8, 1);
    return IsKeys ? (i64(column) * CacheBlock + position) * Size
                  : i64(position) * (CodeBytes / CacheBlock) + column * Size;
  }

  static MLXCEL_INLINE int nibbleOf(int column) {
    return (IsKeys ? column & 1 : column >> 4 & 1) * 4;
  }

  static MLXCEL_INLINE void appendHalves(u8 *side, int position, const float *values) {
    u16 halves[Padded];
    storeHalves<HeadSize>(halves, values);
    if constexpr (IsKeys) {
      MLXCEL_ROLLED
      for (int column = 0; column < HeadSize; ++column)
        store(side + offsetOf(position, column), halves[column]);
    } else {
      __builtin_memcpy(side + offsetOf(position, 0), halves, 2 * HeadSize);
    }
  }

  static MLXCEL_INLINE void appendChunk(u8 *side, int position, int first, const float *values) {
    using Codes = CacheCodes<Bits>;
    u32 top = 0, codes[CacheChunk];
    for (int i = 0; i < CacheChunk; ++i)
      top = Codes::rank(values[i]) > top ? Codes::rank(values[i]) : top;
    const Shorts halves = toHalves(splat(Codes::scale(top)));
    store<u16>(side + CodeBytes + 2 * (first / CacheChunk * CacheBlock + position), halves[0]);
    const float scale = fromHalves(halves)[0];
    MLXCEL_VECTORISE
    for (int i = 0; i < CacheChunk; ++i)
      codes[i] = Codes::code(values[i], scale);
    MLXCEL_ROLLED
    for (int i = 0; i < CacheChunk; ++i) {
      u8 &byte = side[offsetOf(position, first + i)];
      byte = Bits == 4 && nibbleOf(i) ? byte | codes[i] << 4 : codes[i];
    }
  }

  const u8 *start;
  i64 ahead;
  alignas(Float) float scales[Bits < 16 ? Chunks * CacheBlock : 1];
};

} // namespace mlxcel::kernels::cpu
