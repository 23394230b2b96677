// One warp picks a row's largest columns, in a kernel of its own or in each block of the experts'.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

/// Ranks order as their floats do, and none is 0.
MLXCEL_INLINE u32 rankOf(float value) {
  const u32 bits = math::asBits(value + 0.0F), rank = bits >> 31 ? ~bits : bits | 0x80000000U;
  return rank + (rank == 0);
}

MLXCEL_INLINE float floatOfRank(u32 rank) {
  return math::asFloat(rank >> 31 ? rank & 0x7FFFFFFFU : ~rank);
}

/// A whole warp stores a row's choice, of which lane k holds the kth.
template <typename Shape>
MLXCEL_INLINE void storeChoice(const Arguments &args, int row, int id, float value, float largest) {
  const bool chosen = laneIndex() < Shape::Count;
  if constexpr (Shape::Softmax) {
    const float weight = chosen ? math::exp(value - largest) : 0.0F;
    value = math::divide(weight, laneReduce<false>(weight));
  }
  if (chosen) {
    const int at = row * Shape::Count + laneIndex();
    operand<int>(args, Shape::IdsOperand)[at] = id;
    operand<float>(args, Shape::ValuesOperand)[at] = value;
  }
}

/// No kernel releases its successor before the ids that it chose are visible. So any later kernel
/// may read them before its own wait, and start on the experts' weights.
template <typename Shape>
class TopK {
public:
  MLXCEL_INLINE TopK(const Arguments &args, int row) : columns(row, 0, laneIndex()) {
    columns.prepare(args);
  }

  /// After the wait. Leaves the chosen in `ids`, which is shared memory.
  MLXCEL_INLINE void choose(const Arguments &args, int *ids) {
    columns.load(args);
    columns.reduce();
    u32 keys[Held], best = 0;
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      keys[i] = columns.holds(i) ? rankOf(Input::value(columns.values[i][0])) : 0;
      best = best < keys[i] ? keys[i] : best;
    }

    // At least `Count` lanes have a best this large, so nothing smaller is chosen.
    Scratch &own = scratch();
    own.bests[laneIndex()] = best;
    __syncwarp();
    int better[2] = {};
#pragma unroll
    for (int lane = 0; lane < 32; ++lane)
      better[lane % 2] += own.bests[lane] > best;
    const u32 threshold =
        __reduce_min_sync(AllLanes, better[0] + better[1] < Shape::Count ? best : ~0U);

    // The few that pass are ranked against each other. The low word breaks ties.
    int count = 0;
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      const u32 passing = __ballot_sync(AllLanes, keys[i] >= threshold);
      if (keys[i] >= threshold)
        own.candidates[count + __popc(passing & ((1U << laneIndex()) - 1))] =
            u64(keys[i]) << 32 | ~columns.offset(i);
      count += __popc(passing);
    }
    if (laneIndex() < Batch)
      own.candidates[count + laneIndex()] = 0;
    __syncwarp();
#pragma unroll 1
    for (int index = laneIndex(); index < count; index += 32) {
      const u64 candidate = own.candidates[index];
      int rank = 0;
#pragma unroll 1
      for (int first = 0; first < count; first += Batch)
#pragma unroll
        for (int other = 0; other < Batch; ++other)
          rank += own.candidates[first + other] > candidate;
      if (rank < Shape::Count) {
        ids[rank] = int(~u32(candidate));
        own.chosen[rank] = u32(candidate >> 32);
      }
    }
    __syncwarp();
  }

  MLXCEL_INLINE void store(const Arguments &args, const int *ids) {
    const int own = laneIndex() < Shape::Count ? laneIndex() : 0;
    storeChoice<Shape>(args, columns.row, ids[own], floatOfRank(scratch().chosen[own]),
                       floatOfRank(scratch().chosen[0]));
    columns.store(args);
    __threadfence();
    __syncwarp();
  }

private:
  using Input = typename Shape::Input;
  static constexpr int Held = (Input::Width + 31) / 32, Batch = 16;

  struct alignas(16) Scratch {
    u32 bests[32], chosen[32];
    u64 candidates[Input::Width + Batch];
  };

  static MLXCEL_INLINE Scratch &scratch() {
    __shared__ Scratch shared;
    return shared;
  }

  Columns<Input, Input::Width, 32, 1> columns;
};

/// A block of one warp for each row.
template <typename Shape>
MLXCEL_INLINE void topK(const Arguments &args) {
  __shared__ int ids[Shape::Count];
  TopK<Shape> choice(args, blockIdx.x);
  waitForPredecessor(false);
  choice.choose(args, ids);
  choice.store(args, ids);
  releaseSuccessor();
}

} // namespace mlxcel::kernels
