// Picks the largest columns of a row as wide as a vocabulary. A block for each piece of the row
// lists that piece's largest, and then one block picks among those.
//
// Tile: Threads, PieceColumns (a multiple of those) and Pieces.
#pragma once

#include "kernels/cuda/TopK.h"

namespace mlxcel::kernels {

template <typename Shape, typename Tile>
class WideTopK {
public:
  /// Grid x counts pieces, and grid y rows.
  static MLXCEL_INLINE void shortlist(const Arguments &args) {
    constexpr int Held = Tile::PieceColumns / Tile::Threads;
    const int row = blockIdx.y;
    waitForPredecessor();
    Key keys[Held];
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      const int column = blockIdx.x * Tile::PieceColumns + i * Tile::Threads + threadIdx.x;
      const int inRow = column < Input::Width ? column : Input::Width - 1;
      typename Input::Values values;
      Input::prepare(args, row, inRow, values);
      Input::load(args, row, inRow, values);
      Input::store(args, row, inRow, values);
      keys[i] = column == inRow ? Key(rankOf(Input::value(values))) << 32 | ~u32(column) : 0;
    }
    const Key own = largestOfBlock(keys);
    if (threadIdx.x < Count)
      listOf(args, row)[blockIdx.x * Count + threadIdx.x] = own;
  }

  /// A block for each row. Like `TopK`, it stores the ids before it releases its successor.
  static MLXCEL_INLINE void choose(const Arguments &args) {
    const int row = blockIdx.x;
    waitForPredecessor(false);
    Key keys[(Listed + Tile::Threads - 1) / Tile::Threads];
    share<Listed, Tile::Threads>(listOf(args, row), keys);
    const Key own = largestOfBlock(keys);
    if (warpIndex() == 0) {
      const float value = floatOfRank(u32(own >> 32));
      storeChoice<Shape>(args, row, int(~u32(own)), value, __shfl_sync(AllLanes, value, 0));
      __threadfence();
    }
    __syncthreads();
    releaseSuccessor();
  }

private:
  using Input = typename Shape::Input;
  /// A value's rank above its column's complement, so that no two tie. 0 stands for none.
  using Key = u64;
  static constexpr int Count = Shape::Count, Listed = Tile::Pieces * Count;

  static MLXCEL_INLINE Key *listOf(const Arguments &args, int row) {
    return static_cast<Key *>(args.scratch) + row * Listed;
  }

  /// Deals a list out among the block's first `Threads` threads.
  template <int Length, int Threads, int Held>
  static MLXCEL_INLINE void share(const Key *list, Key (&keys)[Held]) {
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      const int index = i * Threads + threadIdx.x;
      keys[i] = index < Length ? list[index] : 0;
    }
  }

  /// Lane k gets the kth largest, for k below `Count`.
  template <int Held>
  static MLXCEL_INLINE Key largestOfWarp(const Key (&keys)[Held]) {
    Key own = 0, previous = 0;
#pragma unroll 1
    for (int k = 0; k < Count; ++k) {
      Key best = 0;
#pragma unroll
      for (int i = 0; i < Held; ++i)
        best = (k == 0 || keys[i] < previous) && keys[i] > best ? keys[i] : best;
      const u32 high = __reduce_max_sync(AllLanes, u32(best >> 32));
      const u32 low = __reduce_max_sync(AllLanes, u32(best >> 32) == high ? u32(best) : 0U);
      previous = Key(high) << 32 | low;
      own = laneIndex() == k ? previous : own;
    }
    return own;
  }

  /// The same, for the lanes of the first warp.
  template <int Held>
  static MLXCEL_INLINE Key largestOfBlock(const Key (&keys)[Held]) {
    constexpr int Length = Tile::Threads / 32 * Count;
    __shared__ Key ofWarps[Length];
    const Key own = largestOfWarp(keys);
    if (laneIndex() < Count)
      ofWarps[warpIndex() * Count + laneIndex()] = own;
    __syncthreads();
    if (warpIndex() > 0)
      return 0;
    Key finalists[(Length + 31) / 32];
    share<Length, 32>(ofWarps, finalists);
    return largestOfWarp(finalists);
  }
};

} // namespace mlxcel::kernels
