// The vector types, as wide as the instruction set's `MLXCEL_EACH_LANE`, and what the compiler's
// vector extensions do well on every processor.
#pragma once

#include "kernels/common/Platform.h"

#define MLXCEL_UNROLL _Pragma("GCC unroll 16")
#define MLXCEL_ROLLED _Pragma("GCC unroll 1")

namespace mlxcel::kernels::cpu {

constexpr int LaneNumbers[] = {MLXCEL_EACH_LANE(int)};
constexpr int Lanes = sizeof LaneNumbers / sizeof(int);

using Float = float __attribute__((vector_size(4 * Lanes)));
using Int = int __attribute__((vector_size(4 * Lanes)));
using Word = u32 __attribute__((vector_size(4 * Lanes)));
using Shorts = u16 __attribute__((vector_size(2 * Lanes)));
using Bytes = u8 __attribute__((vector_size(Lanes)));

/// From any address. With `bytes`, the rest is zero.
template <typename Vector = Float>
MLXCEL_INLINE Vector load(const void *from, int bytes = sizeof(Vector)) {
  Vector vector{};
  __builtin_memcpy(&vector, from, bytes);
  return vector;
}

template <typename Vector>
MLXCEL_INLINE void store(void *to, Vector vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

MLXCEL_INLINE Float splat(float value) { return value - Float{}; }
MLXCEL_INLINE Int laneNumbers() { return Int{MLXCEL_EACH_LANE(int)}; }
MLXCEL_INLINE Float toFloat(Int values) { return __builtin_convertvector(values, Float); }
MLXCEL_INLINE Float magnitude(Float values) { return Float(Word(values) & 0x7fffffff); }
MLXCEL_INLINE Float larger(Float a, Float b) { return a > b ? a : b; }

/// Lane i takes the value of lane i ^ Distance.
template <int Distance>
MLXCEL_INLINE Float swapLanes(Float values) {
#define MLXCEL_PARTNER(lane) ((lane) ^ Distance)
  return __builtin_shufflevector(values, values, MLXCEL_EACH_LANE(MLXCEL_PARTNER));
#undef MLXCEL_PARTNER
}

/// Lane j of vector i trades places with lane i of vector j. Each round swaps one bit of i and j.
template <int Bit = Lanes / 2>
MLXCEL_INLINE void transpose(Float (&square)[Lanes]) {
#define MLXCEL_LOW(lane) ((lane) & Bit ? Lanes + (lane) - Bit : (lane))
#define MLXCEL_HIGH(lane) ((lane) & Bit ? Lanes + (lane) : (lane) + Bit)
  MLXCEL_UNROLL
  for (int i = 0; i < Lanes; ++i) {
    if (i & Bit)
      continue;
    const Float low = square[i], high = square[i | Bit];
    square[i] = __builtin_shufflevector(low, high, MLXCEL_EACH_LANE(MLXCEL_LOW));
    square[i | Bit] = __builtin_shufflevector(low, high, MLXCEL_EACH_LANE(MLXCEL_HIGH));
  }
#undef MLXCEL_LOW
#undef MLXCEL_HIGH
  if constexpr (Bit > 1)
    transpose<Bit / 2>(square);
}

/// Every lane gets the sum or the maximum of its aligned run of `Span`.
template <bool IsMax, int Span = Lanes>
MLXCEL_INLINE Float reduceLanes(Float values) {
  if constexpr (Span == 1) {
    return values;
  } else {
    const Float partners = swapLanes<Span / 2>(values);
    return reduceLanes<IsMax, Span / 2>(IsMax ? larger(values, partners) : values + partners);
  }
}

MLXCEL_INLINE float sumOf(Float values) { return reduceLanes<false>(values)[0]; }
MLXCEL_INLINE float largestOf(Float values) { return reduceLanes<true>(values)[0]; }

} // namespace mlxcel::kernels::cpu
