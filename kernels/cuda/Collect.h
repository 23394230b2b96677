// What the ranks' results become once they are gathered, for `finishColumns`.
#pragma once

#include "kernels/cuda/Epilogue.h"

namespace mlxcel::kernels {

template <typename Shape>
struct Collected {
  /// Every rank adds in the same order, and so gets the same bits.
  template <int Run>
  static MLXCEL_INLINE Vector<float, Run> read(const Arguments &args, int row, int column) {
    const auto at = [&](u32 rank, u32 own) {
      return scratchAt<float>(args, 0) + u64(rank * args.rowCount + row) * Shape::Width + own;
    };
    Vector<float, Run> result;
    if constexpr (Shape::Summed) {
      result = loadVector<Run>(at(0, column));
#pragma unroll
      for (int rank = 1; rank < Shape::Ranks; ++rank) {
        const auto next = loadVector<Run>(at(rank, column));
#pragma unroll
        for (int c = 0; c < Run; ++c)
          result.at[c] += next.at[c];
      }
    } else {
#pragma unroll
      for (int c = 0; c < Run; ++c)
        result.at[c] = *at(u32(column + c) / Shape::Width, u32(column + c) % Shape::Width);
    }
    return result;
  }
};

} // namespace mlxcel::kernels
