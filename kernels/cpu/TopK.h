#pragma once

#include "kernels/cpu/Hooks.h"
#include "kernels/cpu/Largest.h"

namespace mlxcel::kernels::cpu {

/// `scores` has room for the input's width.
template <class Shape>
MLXCEL_INLINE void topKOfRow(const Arguments &args, int row, float *scores) {
  constexpr int Width = Shape::Input::Width, Count = Shape::Count;
  evaluate<typename Shape::Input>(args, row, 0, scores);
  int *ids = static_cast<int *>(args.operand[Shape::IdsOperand]) + row * Count;
  float *values = static_cast<float *>(args.operand[Shape::ValuesOperand]) + row * Count;

  for (int k = 0; k < Count; ++k) {
    int id = findLargest(scores, Width).index;
    // Only NaN and minus infinity are left: take the lowest id that is still free.
    for (int candidate = 0; id < 0; ++candidate) {
      id = candidate;
      for (int earlier = 0; earlier < k; ++earlier)
        id = ids[earlier] == candidate ? -1 : id;
    }
    ids[k] = id;
    values[k] = scores[id];
    scores[id] = -math::infinity();
  }

  if constexpr (Shape::Softmax) {
    const float largest = values[0];
    float sum = 0;
    for (int k = 0; k < Count; ++k)
      sum += values[k] = math::exp(values[k] - largest);
    for (int k = 0; k < Count; ++k)
      values[k] /= sum;
  }
}

template <class Shape>
MLXCEL_INLINE void topK(const Arguments &args, const Worker &worker) {
  const Range rows = worker.items(args.rowCount);
  for (int row = rows.begin; row < rows.end; ++row)
    topKOfRow<Shape>(args, row, static_cast<float *>(worker.scratch));
}

} // namespace mlxcel::kernels::cpu
