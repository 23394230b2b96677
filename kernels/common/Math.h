// The scalar functions that hooks call. On the host they are branch-free polynomials, so that a
// loop over a hook vectorises and gives the same bits in every lane and in its scalar tail.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels::math {

#ifdef __CUDACC__

MLXCEL_INLINE float asFloat(u32 bits) { return __uint_as_float(bits); }
MLXCEL_INLINE u32 asBits(float value) { return __float_as_uint(value); }
MLXCEL_INLINE int countOnes(u32 bits) { return __popc(bits); }
MLXCEL_INLINE int lowestOne(u32 bits) { return __ffs(bits) - 1; }
MLXCEL_INLINE float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
MLXCEL_INLINE float abs(float x) { return fabsf(x); }
MLXCEL_INLINE float max(float a, float b) { return fmaxf(a, b); }
MLXCEL_INLINE float min(float a, float b) { return fminf(a, b); }
MLXCEL_INLINE float divide(float a, float b) { return __fdividef(a, b); }
MLXCEL_INLINE float rsqrt(float x) { return rsqrtf(x); }
MLXCEL_INLINE float exp(float x) { return __expf(x); }
MLXCEL_INLINE float log(float x) { return __logf(x); }

#else

MLXCEL_INLINE float asFloat(u32 bits) { return __builtin_bit_cast(float, bits); }
MLXCEL_INLINE u32 asBits(float value) { return __builtin_bit_cast(u32, value); }
MLXCEL_INLINE int countOnes(u32 bits) { return __builtin_popcount(bits); }
MLXCEL_INLINE int lowestOne(u32 bits) { return __builtin_ctz(bits); }
#if defined(__FMA__) || defined(__aarch64__)
MLXCEL_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#else
// The product is still exact, and unlike a call to the C library this vectorises.
MLXCEL_INLINE float fma(float a, float b, float c) { return float(double(a) * b + c); }
#endif
MLXCEL_INLINE float abs(float x) { return __builtin_fabsf(x); }
MLXCEL_INLINE float max(float a, float b) { return a < b ? b : a; }
MLXCEL_INLINE float min(float a, float b) { return b < a ? b : a; }
MLXCEL_INLINE float divide(float a, float b) { return a / b; }
MLXCEL_INLINE float rsqrt(float x) { return 1.0F / __builtin_sqrtf(x); }

/// Zero below -87, and finite above 88.
MLXCEL_INLINE float exp(float x) {
  const float clamped = min(max(x, -87.0F), 88.0F);
  const float shifted = fma(clamped, 1.44269504F, 0x1.8p23F);
  const float twos = shifted - 0x1.8p23F;
  const float r = fma(twos, -1.42860677e-6F, fma(twos, -0.693145752F, clamped));
  float series = 1.0F / 720;
  series = fma(series, r, 1.0F / 120);
  series = fma(series, r, 1.0F / 24);
  series = fma(series, r, 1.0F / 6);
  series = fma(series, r, 0.5F);
  series = fma(fma(series, r, 1.0F), r, 1.0F);
  return series * asFloat(x < -87.0F ? 0U : (asBits(shifted) << 23) + 0x3F800000U);
}

/// For positive, normal numbers.
MLXCEL_INLINE float log(float x) {
  const int twos = int(asBits(x) - 0x3F3504F3U) >> 23; // Leaves the rest in [sqrt 1/2, sqrt 2).
  const float rest = asFloat(asBits(x) - (u32(twos) << 23));
  const float s = (rest - 1.0F) / (rest + 1.0F), s2 = s * s;
  const float series = fma(fma(fma(fma(2.0F / 9, s2, 2.0F / 7), s2, 0.4F), s2, 2.0F / 3), s2, 2.0F);
  // NOLINTNEXTLINE(misc-redundant-expression): the difference passes NaN on
  return fma(float(twos), 0.693147181F, series * s) + (x - x);
}

#endif

/// Towards zero. C++ leaves undefined what an int cannot hold, and here that gives 0.
MLXCEL_INLINE int toInt(float x) { return int(abs(x) < 0x1p31F ? x : 0.0F); }

/// For x of 0 or more.
MLXCEL_INLINE float log1p(float x) {
  const float small = x * fma(x, fma(x, fma(x, -0.25F, 1.0F / 3), -0.5F), 1.0F);
  const float large = log(1.0F + x);
  return x < 0.03F ? small : large;
}

MLXCEL_INLINE float tanh(float x) {
  const float x2 = x * x;
  const float small = x * fma(x2, fma(x2, fma(x2, -17.0F / 315, 2.0F / 15), -1.0F / 3), 1.0F);
  const float large = 1.0F - divide(2.0F, exp(2.0F * x) + 1.0F);
  return x2 < 0.03F ? small : large;
}

/// sin(x + quarters * pi / 2). The reduction holds for the angles of millions of positions.
MLXCEL_INLINE float sinShifted(float x, u32 quarters) {
  const float shifted = fma(x, 0.636619772F, 0x1.8p23F);
  const float turns = shifted - 0x1.8p23F;
  const float r = fma(turns, 4.37113883e-8F, fma(turns, -1.57079637F, x)), r2 = r * r;
  const float odd = fma(fma(fma(1.0F / 362880, r2, -1.0F / 5040), r2, 1.0F / 120), r2, -1.0F / 6);
  const float even = fma(fma(fma(1.0F / 40320, r2, -1.0F / 720), r2, 1.0F / 24), r2, -0.5F);
  const float sine = fma(odd * r2, r, r), cosine = fma(even, r2, 1.0F);
  const u32 quadrant = asBits(shifted) + quarters;
  return asFloat(asBits(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

MLXCEL_INLINE float sin(float x) { return sinShifted(x, 0); }
MLXCEL_INLINE float cos(float x) { return sinShifted(x, 1); }
MLXCEL_INLINE float infinity() { return asFloat(0x7F800000U); }

} // namespace mlxcel::kernels::math
