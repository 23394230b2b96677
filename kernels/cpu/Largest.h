#pragma once

#include "kernels/common/Math.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

struct Largest {
  float value;
  int index;   // The lowest on a tie. Negative when nothing is above minus infinity.
  bool sawNan; // NaN is never the largest.
};

MLXCEL_OUTLINED Largest findLargest(const float *values, int count) {
  Float best = splat(-math::infinity());
  Int where = Int{} - 1, nans{};
  const int whole = count / Lanes * Lanes;
  for (int i = 0; i < whole; i += Lanes) {
    const Float next = load(values + i);
    nans |= next != next;
    where = next > best ? Int{} + i : where;
    best = larger(next, best);
  }
  Largest largest{largestOf(best), -1, largestOf(toFloat(-nans)) > 0};
  if (largest.value > -math::infinity()) {
    const Float indices = best == largest.value ? toFloat(where + laneNumbers()) : splat(count);
    largest.index = int(-largestOf(-indices));
  }
  for (int i = whole; i < count; ++i) {
    largest.sawNan |= values[i] != values[i];
    if (values[i] > largest.value)
      largest.value = values[i], largest.index = i;
  }
  return largest;
}

} // namespace mlxcel::kernels::cpu
