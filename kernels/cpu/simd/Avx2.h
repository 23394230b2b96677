// x86 with AVX2, FMA and F16C. Simd.h says what each operation means.
#pragma once

#define MLXCEL_EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)

#include "kernels/cpu/simd/Vectors.h"

namespace mlxcel::kernels::cpu {

constexpr int Registers = 16;
constexpr int LargestCode = 127; // Two products of a larger one would saturate `vpmaddubsw`.

MLXCEL_INLINE Float fma(Float a, Float b, Float c) {
  asm("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

MLXCEL_INLINE Word widen(Shorts values) {
  Word wide;
  asm("vpmovzxwd %1, %0" : "=x"(wide) : "x"(values));
  return wide;
}

MLXCEL_INLINE Word widen(Bytes values) {
  Word wide;
  asm("vpmovzxbd %1, %0" : "=x"(wide) : "m"(values));
  return wide;
}

MLXCEL_INLINE Float fromHalves(Shorts halves) {
  Float values;
  asm("vcvtph2ps %1, %0" : "=x"(values) : "x"(halves));
  return values;
}

MLXCEL_INLINE Shorts toHalves(Float values) {
  Shorts halves;
  asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(values));
  return halves;
}

MLXCEL_INLINE Word lookupBytes(Word table, Word indices) {
  Word entries;
  asm("vpshufb %2, %1, %0" : "=x"(entries) : "x"(table), "x"(indices));
  return entries;
}

MLXCEL_INLINE Bytes lowBytes(Word values) {
  const Word packed = lookupBytes(values, Word{} + 0x0c080400);
  const Word joined = __builtin_shufflevector(packed, packed, 0, 4, 0, 4, 0, 4, 0, 4);
  return load<Bytes>(&joined);
}

MLXCEL_INLINE Word gatherWords(const u32 *table, Word indices) {
  Word words{}, wanted = ~Word{};
  asm("vpgatherdd %1, (%2,%3,4), %0" : "+&x"(words), "+&x"(wanted) : "r"(table), "x"(indices));
  return words;
}

template <int MaxCode, int Count>
MLXCEL_INLINE Int dotCodes(const Word *codes, const u32 *input) {
  using Pairs = short __attribute__((vector_size(32)));
  using Chars = char __attribute__((vector_size(32)));
  // This many sums of two products fit 16 bits.
  constexpr int Run = MaxCode <= 16 ? 8 : MaxCode <= 32 ? 4 : MaxCode <= 64 ? 2 : 1;
  Int sum{};
  Pairs pairs{};
  MLXCEL_UNROLL
  for (int j = 0; j < Count; ++j) {
    Chars magnitudes = Chars(codes[j]), values = Chars(Word{} + input[j]);
    if constexpr (MaxCode > LargestCode) {
      values = __builtin_ia32_psignb256(values, magnitudes);
      magnitudes = __builtin_ia32_psignb256(magnitudes, magnitudes);
    }
    pairs += __builtin_ia32_pmaddubsw256(magnitudes, values);
    if (j % Run == Run - 1 || j == Count - 1) {
      sum += __builtin_ia32_pmaddwd256(pairs, Pairs{} + 1);
      pairs = Pairs{};
    }
  }
  return sum;
}

} // namespace mlxcel::kernels::cpu
