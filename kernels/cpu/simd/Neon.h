// AArch64 with the dot-product instructions. Simd.h says what each operation means.
#pragma once

#define MLXCEL_EACH_LANE(f) f(0), f(1), f(2), f(3)

#include "kernels/cpu/simd/Vectors.h"

namespace mlxcel::kernels::cpu {

constexpr int Registers = 32;
constexpr int LargestCode = 127; // `sdot` takes both sides as signed.

MLXCEL_INLINE Float fma(Float a, Float b, Float c) {
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
}

MLXCEL_INLINE Word widen(Shorts values) {
  Word wide;
  asm("uxtl %0.4s, %1.4h" : "=w"(wide) : "w"(values));
  return wide;
}

MLXCEL_INLINE Word widen(Bytes values) {
  return (Word{} + __builtin_bit_cast(u32, values)) >> Word{0, 8, 16, 24} & 255;
}

MLXCEL_INLINE Float fromHalves(Shorts halves) {
  Float values;
  asm("fcvtl %0.4s, %1.4h" : "=w"(values) : "w"(halves));
  return values;
}

MLXCEL_INLINE Shorts toHalves(Float values) {
  Shorts halves;
  asm("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(values));
  return halves;
}

MLXCEL_INLINE Word lookupBytes(Word table, Word indices) {
  Word entries;
  asm("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(entries) : "w"(table), "w"(indices));
  return entries;
}

MLXCEL_INLINE Bytes lowBytes(Word values) {
  return __builtin_bit_cast(Bytes, lookupBytes(values, Word{} + 0x0c080400)[0]);
}

MLXCEL_INLINE Word gatherWords(const u32 *table, Word indices) {
  return Word{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

template <int MaxCode, int Count>
MLXCEL_INLINE Int dotCodes(const Word *codes, const u32 *input) {
  Int sum{};
  MLXCEL_UNROLL
  for (int j = 0; j < Count; j += 4)
    asm("sdot %0.4s, %1.16b, %5.4b[0]\n\t"
        "sdot %0.4s, %2.16b, %5.4b[1]\n\t"
        "sdot %0.4s, %3.16b, %5.4b[2]\n\t"
        "sdot %0.4s, %4.16b, %5.4b[3]"
        : "+&w"(sum)
        : "w"(codes[j]), "w"(codes[j + 1]), "w"(codes[j + 2]), "w"(codes[j + 3]),
          "w"(load<Word>(input + j)));
  return sum;
}

} // namespace mlxcel::kernels::cpu
