// A key or a value on its way into a quantised cache, and its codes on their way out.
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
};

/// Eight codes as float16.
template <int Bits>
MLXCEL_INLINE Vector<u32, 4> expandCodes(const u8 *codes, u32 scale) {
  // A code set into the mantissa of 1024 reads as 1024 + code.
  constexpr u32 Both = 0x00010001, Base = 0x6400 * Both, PairsPerWord = 16 / Bits;
  const auto words = loadVector<Bits / 4>(reinterpret_cast<const u32 *>(codes));
  Vector<u32, 4> pairs;
#pragma unroll
  for (u32 pair = 0; pair < 4; ++pair) {
    const u32 shifted = words.at[pair / PairsPerWord] >> pair % PairsPerWord * Bits;
    pairs.at[pair] = scaleHalves((shifted & ((1 << Bits) - 1) * Both) | Base,
                                 Base + CacheCodes<Bits>::Zero * Both, scale * Both);
  }
  return pairs;
}

/// The whole warp makes and writes it.
template <int Bits, typename Hook, int Size>
class RoundedHead {
  using Source = Head<Hook, Size>;
  using Codes = CacheCodes<Bits>;
  static constexpr int Run = Source::Run, Runs = decltype(Source::columns)::Runs;

public:
  explicit MLXCEL_INLINE RoundedHead(const Source &head) {
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      float values[Run];
      u32 top = 0;
#pragma unroll
      for (int c = 0; c < Run; ++c) {
        values[c] = head.columns.holds(r) ? Hook::value(head.columns.values[r][c]) : 0.0F;
        top = larger(top, Codes::rank(values[c]));
      }
#pragma unroll
      for (int step = 1; step < CacheChunk / Run; step *= 2)
        top = larger(top, __shfl_xor_sync(AllLanes, top, step));
      scales[r] = u16(packHalves(Codes::scale(top), 0));
#pragma unroll
      for (int c = 0; c < Run; ++c)
        codes[r][c] = Codes::code(values[c], halfToFloat(scales[r]));
    }
  }

  /// The very float16 that `expandCodes` will give.
  MLXCEL_INLINE void write(u16 *to) const {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
#pragma unroll
      for (int c = 0; c < Run; ++c)
        if (columnOf(r) < Size)
          to[columnOf(r) + c] =
              u16(packHalves(float(int(codes[r][c]) - Codes::Zero) * halfToFloat(scales[r]), 0));
  }

  MLXCEL_INLINE void write(QuantisedEntry to) const {
    constexpr u32 PerWord = 32 / Bits;
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      const u32 column = columnOf(r);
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
        to.scales[column / CacheChunk] = scales[r];
    }
  }

private:
  static MLXCEL_INLINE u32 columnOf(int r) { return (32 * r + laneIndex()) * Run; }
  static MLXCEL_INLINE u32 larger(u32 a, u32 b) { return a < b ? b : a; }

  u32 codes[Runs][Run];
  u16 scales[Runs];
};

/// What writes a head as a cache of `Bits` holds it: to the cache, or as float16.
template <int Bits, typename Hook, int Size>
MLXCEL_INLINE decltype(auto) asCached(Head<Hook, Size> &head) {
  if constexpr (Bits == 16)
    return (head);
  else
    return RoundedHead<Bits, Hook, Size>(head);
}

} // namespace mlxcel::kernels::attention
