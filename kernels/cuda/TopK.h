// One warp picks a row's largest columns, in a kernel of its own or in each block of the experts'.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

template <typename Shape>
class TopK {
public:
  MLXCEL_INLINE TopK(const Arguments &args, int row) : columns(row, 0, laneIndex()) {
    columns.prepare(args);
  }

  /// After the wait. Lane k gets the k-th id.
  MLXCEL_INLINE int choose(const Arguments &args) {
    columns.load(args);
    columns.reduce();
    // Keys order as the floats do. 0 marks what is absent or taken.
    u32 keys[Held];
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      const u32 bits =
          columns.holds(i) ? math::asBits(Input::value(columns.values[i][0]) + 0.0F) : 0;
      const u32 key = bits >> 31 ? ~bits : bits | 0x80000000U;
      keys[i] = columns.holds(i) ? key + (key == 0) : 0;
    }
#pragma unroll 1
    for (int rank = 0; rank < Shape::Count; ++rank) {
      u32 best = 0, where = 0;
#pragma unroll
      for (int i = 0; i < Held; ++i)
        best = best < keys[i] ? keys[i] : best;
      const u32 top = __reduce_max_sync(AllLanes, best);
#pragma unroll
      for (int i = Held - 1; i >= 0; --i)
        where = keys[i] == best ? columns.offset(i) : where;
      const u32 winner = __reduce_min_sync(AllLanes, best == top ? where : ~0U);
#pragma unroll
      for (int i = 0; i < Held; ++i)
        keys[i] = columns.offset(i) == winner ? 0 : keys[i];
      if (laneIndex() == rank) {
        id = int(winner);
        value = math::asFloat(top >> 31 ? top & 0x7FFFFFFFU : ~top);
      }
    }
    return id;
  }

  MLXCEL_INLINE void store(const Arguments &args) {
    const bool chosen = laneIndex() < Shape::Count;
    if constexpr (Shape::Softmax) {
      const float largest = __shfl_sync(AllLanes, value, 0);
      const float weight = chosen ? math::exp(value - largest) : 0.0F;
      value = math::divide(weight, laneReduce<false>(weight));
    }
    if (chosen) {
      const int at = columns.row * Shape::Count + laneIndex();
      operand<int>(args, Shape::IdsOperand)[at] = id;
      operand<float>(args, Shape::ValuesOperand)[at] = value;
    }
    columns.store(args);
  }

private:
  using Input = typename Shape::Input;
  static constexpr int Held = (Input::Width + 31) / 32;

  Columns<Input, Input::Width, 32, 1> columns;
  int id = 0;
  float value = 0;
};

/// A block of one warp for each row.
template <typename Shape>
MLXCEL_INLINE void topK(const Arguments &args) {
  TopK<Shape> choice(args, blockIdx.x);
  waitForPredecessor();
  choice.choose(args);
  choice.store(args);
}

} // namespace mlxcel::kernels
