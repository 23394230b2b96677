// Any processor, in the compiler's generic vectors. Simd.h says what each operation means.
#pragma once

#define MLXCEL_EACH_LANE(f) f(0), f(1), f(2), f(3)

#include "kernels/cpu/simd/Vectors.h"

namespace mlxcel::kernels::cpu {

constexpr int Registers = 16;
constexpr int LargestCode = 255;

/// Rounds twice, which is still the same wherever it runs.
MLXCEL_INLINE Float fma(Float a, Float b, Float c) { return a * b + c; }

MLXCEL_INLINE Word widen(Shorts values) { return __builtin_convertvector(values, Word); }
MLXCEL_INLINE Word widen(Bytes values) { return __builtin_convertvector(values, Word); }

MLXCEL_INLINE Bytes lowBytes(Word values) { return __builtin_convertvector(values, Bytes); }

MLXCEL_INLINE Float fromHalves(Shorts halves) {
  const Int bits = Int(widen(halves)), magnitude = bits & 0x7fff;
  const Int rebias = magnitude >= 0x7c00 ? (255 - 31) << 23 : (127 - 15) << 23;
  const Int subnormal = Int(toFloat(magnitude) * 0x1p-24F);
  return Float((magnitude < 0x400 ? subnormal : (magnitude << 13) + rebias) | bits >> 15 << 31);
}

/// For values that a half can hold, and NaN.
MLXCEL_INLINE Shorts toHalves(Float values) {
  const Int bits = Int(values), magnitude = bits & 0x7fffffff;
  const Int normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const Int subnormal = Int(Float(magnitude) + 0.5F) & 0x7ff; // The sum's last bit is worth 2^-24.
  const Int finite = magnitude < (127 - 14) << 23 ? subnormal : normal;
  return __builtin_convertvector((magnitude > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000),
                                 Shorts);
}

inline Word lookupBytes(Word table, Word indices) {
  using Chars = u8 __attribute__((vector_size(16)));
  Chars entries{};
  for (int i = 0; i < 16; ++i)
    entries[i] = Chars(table)[Chars(indices)[i]];
  return Word(entries);
}

MLXCEL_INLINE Word gatherWords(const u32 *table, Word indices) {
  return Word{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

template <int MaxCode, int Count>
MLXCEL_INLINE Int dotCodes(const Word *codes, const u32 *input) {
  using Pairs = short __attribute__((vector_size(16)));
  Int sum{};
  for (int j = 0; j < Count; ++j) {
    const Word values = Word{} + input[j];
    const Int even = Int(Pairs(codes[j] & 0x00ff00ff) * (Pairs(values << 8) >> 8));
    const Int odd = Int(Pairs(codes[j] >> 8 & 0x00ff00ff) * (Pairs(values) >> 8));
    sum += (even << 16 >> 16) + (even >> 16) + (odd << 16 >> 16) + (odd >> 16);
  }
  return sum;
}

} // namespace mlxcel::kernels::cpu
