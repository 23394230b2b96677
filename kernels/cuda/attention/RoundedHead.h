// A key or a value on its way into a quantised cache, its codes on their way out, and the query
// that meets them.
//
// A word's even columns fill its low half and its odd ones the high half, so that one shift and one
// mask take out a pair.
#pragma once

#include "kernels/common/CacheCodes.h"
#include "kernels/common/State.h"
#include "kernels/cuda/Head.h"

namespace mlxcel::kernels::attention {

struct QuantisedEntry {
  u8 *codes;
  u16 *scales;
  u32 scalePitch;

  MLXCEL_INLINE u16 &scale(u32 chunk) const { return scales[chunk * scalePitch]; }
};

/// The `pair`th code of each half as float16, under that half of `scales`.
template <int Bits>
MLXCEL_INLINE u32 expandPair(u32 codes, u32 pair, u32 scales) {
  // A code set into the mantissa of 1024 reads as 1024 + code.
  constexpr u32 Both = 0x00010001, Base = 0x6400 * Both;
  const u32 halves = Bits == 8 ? pickBytes(codes, Base, 0x5250 + 0x0101 * pair)
                               : (codes >> pair * Bits & ((1 << Bits) - 1) * Both) | Base;
  return scaleHalves(halves, Base + CacheCodes<Bits>::Zero * Both, scales);
}

/// Eight codes as float16.
template <int Bits>
MLXCEL_INLINE Vector<u32, 4> expandCodes(const u8 *codes, u32 scale) {
  constexpr u32 PairsPerWord = 16 / Bits;
  const auto words = loadVector<Bits / 4>(reinterpret_cast<const u32 *>(codes));
  Vector<u32, 4> pairs;
#pragma unroll
  for (u32 pair = 0; pair < 4; ++pair)
    pairs.at[pair] =
        expandPair<Bits>(words.at[pair / PairsPerWord], pair % PairsPerWord, scale * 0x00010001);
  return pairs;
}

/// A head's values, as `Head` spreads them over a warp, and zeros past its end.
template <int Size, int Run>
struct HeadValues {
  static constexpr int Runs = (Size + 32 * Run - 1) / (32 * Run);
  float at[Runs][Run];

  static MLXCEL_INLINE u32 columnOf(int r) { return (32 * r + laneIndex()) * Run; }

  /// The transform of CacheCodes.h, on each whole chunk.
  MLXCEL_INLINE void mixChunks(float factor) {
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      Vector<float, Run> mixed;
#pragma unroll
      for (int c = 0; c < Run; ++c)
        mixed.at[c] = at[r][c] * factor;
#pragma unroll
      for (int step = 1; step < CacheChunk; step *= 2) {
        const Vector<float, Run> before = mixed;
#pragma unroll
        for (int c = 0; c < Run; ++c) {
          const float own = before.at[c];
          const float partner =
              step < Run ? before.at[c ^ step % Run] : __shfl_xor_sync(AllLanes, own, step / Run);
          mixed.at[c] = partner + ((columnOf(r) + c) & step ? -own : own);
        }
      }
#pragma unroll
      for (int c = 0; c < Run; ++c)
        at[r][c] = columnOf(r) < Size / CacheChunk * CacheChunk ? mixed.at[c] : at[r][c];
    }
  }

  /// As float16.
  MLXCEL_INLINE void write(u16 *to) const {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
#pragma unroll
      for (int c = 0; c < Run; ++c)
        if (columnOf(r) < Size)
          to[columnOf(r) + c] = u16(packHalves(at[r][c], 0));
  }
};

template <typename Hook, int Size>
MLXCEL_INLINE auto valuesOf(const Head<Hook, Size> &head) {
  constexpr int Run = Head<Hook, Size>::Run;
  HeadValues<Size, Run> values;
#pragma unroll
  for (int r = 0; r < values.Runs; ++r)
#pragma unroll
    for (int c = 0; c < Run; ++c)
      values.at[r][c] = head.columns.holds(r) ? Hook::value(head.columns.values[r][c]) : 0.0F;
  return values;
}

/// The whole warp makes and writes it.
template <int Bits, int Size, int Run>
class RoundedHead {
  using Values = HeadValues<Size, Run>;
  using Codes = CacheCodes<Bits>;
  static constexpr int Runs = Values::Runs;

public:
  explicit MLXCEL_INLINE RoundedHead(const Values &values) {
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      u32 top = 0;
#pragma unroll
      for (int c = 0; c < Run; ++c)
        top = larger(top, Codes::rank(values.at[r][c]));
#pragma unroll
      for (int step = 1; step < CacheChunk / Run; step *= 2)
        top = larger(top, __shfl_xor_sync(AllLanes, top, step));
      scales[r] = u16(packHalves(Codes::scale(top), 0));
#pragma unroll
      for (int c = 0; c < Run; ++c)
        codes[r][c] = Codes::code(values.at[r][c], halfToFloat(scales[r]));
    }
  }

  MLXCEL_INLINE void write(QuantisedEntry to) const {
    constexpr u32 PerWord = 32 / Bits;
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      const u32 column = Values::columnOf(r);
      u32 word = 0;
#pragma unroll
      for (u32 c = 0; c < Run; ++c)
        word |= codes[r][c] << ((column + c) % 2 * 16 + (column + c) % PerWord / 2 * Bits);
#pragma unroll
      for (u32 step = 1; step < PerWord / Run; step *= 2)
        word |= __shfl_xor_sync(AllLanes, word, step);
      const bool isStored = column < cacheChunks(Size) * CacheChunk;
      if (isStored && column % PerWord == 0)
        reinterpret_cast<u32 *>(to.codes)[column / PerWord] = word;
      if (isStored && column % CacheChunk == 0)
        to.scale(column / CacheChunk) = scales[r];
    }
  }

private:
  static MLXCEL_INLINE u32 larger(u32 a, u32 b) { return a < b ? b : a; }

  u32 codes[Runs][Run];
  u16 scales[Runs];
};

/// What writes a head as a cache of `Bits` holds it.
template <int Bits, typename Hook, int Size>
MLXCEL_INLINE decltype(auto) asCached(Head<Hook, Size> &head, bool mixes) {
  if constexpr (Bits == 16) {
    return (head);
  } else {
    auto values = valuesOf(head);
    if (mixes)
      values.mixChunks(MixedKeyFactor);
    return RoundedHead<Bits, Size, Head<Hook, Size>::Run>(values);
  }
}

/// As float16, in the form that meets the cache's keys.
template <bool Mixes, typename Hook, int Size>
MLXCEL_INLINE void writeQuery(Head<Hook, Size> &head, u16 *to) {
  if constexpr (!Mixes) {
    head.write(to);
  } else {
    auto values = valuesOf(head);
    values.mixChunks(MixedQueryFactor);
    values.write(to);
  }
}

} // namespace mlxcel::kernels::attention
