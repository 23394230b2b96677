// A job that runs an epilogue on results which earlier phases left in the scratch.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/Vector.h"

namespace mlxcel::kernels {

/// The columns that a block of a job takes.
constexpr int JobColumns = 4 * JobThreads;

/// Results that are floats at `Offset` with `Pitch` to a row. Column c is the sum of `Slices` of
/// them, a slice apart. With a partial `Routing`, each choice has an equal run of the slices, and
/// nothing was written to those of a negative id.
template <u64 Offset, int Pitch, int Slices = 1, typename Routing = NoRouting>
struct StoredSums {
  template <int Run>
  static MLXCEL_INLINE Vector<float, Run> read(const Arguments &args, int row, int column) {
    const float *from = scratchAt<float>(args, Offset) + u64(row) * Pitch + column;
    const auto load = [&](int slice) {
      if constexpr (Routing::Partial)
        if (operand<int>(
                args,
                Routing::IdsOperand)[row * Routing::Count + slice / (Slices / Routing::Count)] < 0)
          return Vector<float, Run>{};
      return loadVector<Run>(from + slice * (Pitch / Slices));
    };
    Vector<float, Run> sum = load(0);
#pragma unroll
    for (int slice = 1; slice < Slices; ++slice) {
      const auto next = load(slice);
#pragma unroll
      for (int c = 0; c < Run; ++c)
        sum.at[c] += next.at[c];
    }
    return sum;
  }
};

/// Each of `Products` has a `read` like that above, and is one of the hook's anchors. The job may
/// begin early, as it reads only those after its wait.
template <typename Hook, typename... Products>
MLXCEL_INLINE void finishColumns(const Arguments &args, int row, int block) {
  constexpr int Run = Hook::Width % 4 == 0 ? 4 : 1;
#pragma unroll
  for (int pass = 0; pass < 4 / Run; ++pass) {
    const int column = block * JobColumns + (pass * JobThreads + threadIdx.x) * Run;
    if (column >= Hook::Width)
      return;
    Columns<Hook, Run, 1> results(row, column, 0);
    results.prepare(args);
    results.load(args);
    finishPreparing();
    waitForPredecessor();
    const Vector<float, Run> products[] = {Products::template read<Run>(args, row, column)...};
    results.each([&](auto &result, u32 c) {
#pragma unroll
      for (u32 term = 0; term < sizeof...(Products); ++term)
        result.anchor[term] = products[term].at[c];
    });
    results.store(args);
  }
}

} // namespace mlxcel::kernels
