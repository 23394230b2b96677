// How a chunk of a key or a value is quantised: value = scale * (code - Zero).
//
// The chunk's value of the largest magnitude gets the code 0, and the scale takes its sign from
// that. So every code is used, and that value loses no more than in float16.
//
// A few columns of a key are usually far larger than the rest, and would set the scale. So each
// whole chunk of a key first goes through the Walsh-Hadamard transform, which spreads them over all
// 32. Queries do too, which leaves the products as they were. That halves the loss at 4 bits.
// A latent cache's keys are values too, and so stay as they are.
#pragma once

#include "kernels/common/Math.h"

namespace mlxcel::kernels {

/// The transform multiplies a product by 32, which these undo.
constexpr float MixedKeyFactor = 0.125F, MixedQueryFactor = 0.25F;

template <int Bits>
struct CacheCodes {
  static constexpr int Zero = 1 << (Bits - 1);

  /// Orders values by magnitude and then by sign. A NaN comes last, and so reaches the scale.
  static MLXCEL_INLINE u32 rank(float value) {
    const u32 bits = math::asBits(value);
    return bits << 1 | bits >> 31;
  }

  /// For a chunk whose greatest rank is `top`, and yet to be rounded to float16. Too large a value
  /// saturates, as infinity would turn a masked position's zero into NaN.
  static MLXCEL_INLINE float scale(u32 top) {
    const float magnitude = math::asFloat(top >> 1);
    return (magnitude > 65504.0F ? 65504.0F : magnitude) * (top & 1 ? 1.0F / Zero : -1.0F / Zero);
  }

  /// Under the rounded scale. A tie goes to the even code.
  static MLXCEL_INLINE u32 code(float value, float scale) {
    const float steps = scale == 0 ? 0.0F : math::divide(value, scale);
    // Adding 1.5 * 2^23 leaves the rounded value in the low bits.
    const float shifted = math::min(math::max(steps, -Zero), Zero - 1) + (0x1.8p23F + Zero);
    return math::asBits(shifted) & (2 * Zero - 1);
  }
};

} // namespace mlxcel::kernels
