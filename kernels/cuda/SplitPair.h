// Floats for tensor cores, as the sum of two bfloat16. That keeps 16 bits and all of float32's
// range.
#pragma once

#include "kernels/common/Math.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

/// Two values as bfloat16, and what is left of them.
struct SplitPair {
  u32 high, low;

  MLXCEL_INLINE SplitPair(float first, float second)
      : high(packBFloats(first, second)),
        low(packBFloats(first - math::asFloat(high << 16),
                        second - math::asFloat(high & 0xFFFF0000))) {}
};

} // namespace mlxcel::kernels
