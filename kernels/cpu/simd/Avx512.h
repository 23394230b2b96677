// x86 with AVX-512 and VNNI. Simd.h says what each operation means.
#pragma once

#define MLXCEL_EACH_LANE(f)                                                                        \
  f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14),   \
      f(15)

#include "kernels/cpu/simd/Vectors.h"

namespace mlxcel::kernels::cpu {

constexpr int Registers = 32;
constexpr int LargestCode = 255;

MLXCEL_INLINE Float fma(Float a, Float b, Float c) {
  asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}

MLXCEL_INLINE Word widen(Shorts values) {
  Word wide;
  asm("vpmovzxwd %1, %0" : "=v"(wide) : "v"(values));
  return wide;
}

MLXCEL_INLINE Word widen(Bytes values) {
  Word wide;
  asm("vpmovzxbd %1, %0" : "=v"(wide) : "v"(values));
  return wide;
}

MLXCEL_INLINE Bytes lowBytes(Word values) {
  Bytes bytes;
  asm("vpmovdb %1, %0" : "=v"(bytes) : "v"(values));
  return bytes;
}

MLXCEL_INLINE Float fromHalves(Shorts halves) {
  Float values;
  asm("vcvtph2ps %1, %0" : "=v"(values) : "v"(halves));
  return values;
}

MLXCEL_INLINE Shorts toHalves(Float values) {
  Shorts halves;
  asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(values));
  return halves;
}

MLXCEL_INLINE Word lookupBytes(Word table, Word indices) {
  Word entries;
  asm("vpshufb %2, %1, %0" : "=v"(entries) : "v"(table), "v"(indices));
  return entries;
}

MLXCEL_INLINE Word gatherWords(const u32 *table, Word indices) {
  Word words{};
  u16 wanted = u16(-1);
  asm("vpgatherdd (%2,%3,4), %0%{%1%}" : "+&v"(words), "+Yk"(wanted) : "r"(table), "v"(indices));
  return words;
}

template <int MaxCode, int Count>
MLXCEL_INLINE Int dotCodes(const Word *codes, const u32 *input) {
  Int sum{};
  MLXCEL_UNROLL
  for (int j = 0; j < Count; ++j)
    asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(codes[j]), "m"(input[j]));
  return sum;
}

#if defined(MLXCEL_BF16)
MLXCEL_INLINE Float toPairs(Float low, Float high) {
  Float pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
  return pairs;
}

MLXCEL_INLINE Float dotPairs(Float a, Float b, Float c) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}
#endif

} // namespace mlxcel::kernels::cpu
