// A job that evaluates a matmul's input hook into the scratch, as bfloat16.
#pragma once

#include "kernels/common/Slabs.h"
#include "kernels/cuda/Epilogue.h"

namespace mlxcel::kernels::prefill {

/// A value of an input that the kernel before has staged, by storing it as this.
struct Rounded {
  u16 bits;

  MLXCEL_INLINE Rounded(float value) : bits(u16(packBFloats(value, 0))) {}
};

/// A row is `Slices` equal slices, each padded with zeros to whole steps.
template <typename Hook, u64 Offset, int Slices>
class StagedInput {
  static constexpr int Width = Hook::Width, SliceWidth = Width / Slices;
  static constexpr int Run = Width % 4 == 0 ? 4 : 1;
  static constexpr bool ReducesRow = Hook::Reductions > 0 && Hook::Span == Width;
  using Some = Columns<Hook, Run, 1>;

public:
  static constexpr int SlicePitch = roundUp(SliceWidth, StepColumns);

  static MLXCEL_INLINE u16 *slice(const Arguments &args, u32 row, u32 index) {
    return scratchAt<u16>(args, Offset) + u64(row * Slices + index) * SlicePitch;
  }

  /// One block takes a row that is reduced whole, and else `JobColumns` of it.
  static MLXCEL_INLINE void stage(const Arguments &args, int row, int block) {
    if constexpr (ReducesRow) {
      stageRow(args, row);
    } else {
#pragma unroll
      for (int pass = 0; pass < 4 / Run; ++pass) {
        const int column = block * JobColumns + (pass * JobThreads + threadIdx.x) * Run;
        Some some = load(args, row, column < Width ? column : 0);
        some.reduceSpans();
        if (column < Width)
          write(args, some);
      }
    }
    constexpr int Extra = SlicePitch - SliceWidth;
    if constexpr (Extra > 0)
      for (int i = threadIdx.x; block == 0 && i < Slices * Extra; i += JobThreads)
        slice(args, row, i / Extra)[SliceWidth + i % Extra] = 0;
  }

private:
  static MLXCEL_INLINE Some load(const Arguments &args, int row, int column) {
    Some some(row, column, 0);
    some.prepare(args);
    some.load(args);
    return some;
  }

  /// Each reduction reads the row again, from the cache, so no width is too large.
  static MLXCEL_INLINE void stageRow(const Arguments &args, int row) {
    float reduced[Hook::Reductions] = {};
    const auto sweep = [&](auto &&body) {
#pragma unroll 2
      for (int column = threadIdx.x * Run; column < Width; column += JobThreads * Run) {
        Some some = load(args, row, column);
        some.each([&](auto &values, u32) {
#pragma unroll
          for (int k = 0; k < Hook::Reductions; ++k)
            values.reduced[k] = reduced[k];
        });
        body(some);
      }
    };
    unrolled<Hook::Reductions>([&](auto index) {
      constexpr int K = decltype(index)::value;
      constexpr bool Max = Hook::isMax(K);
      float total = neutral<Max>();
      sweep([&](Some &some) {
        some.each([&](auto &values, u32) {
          total = combine<Max>(total, Hook::template term<K>(values));
        });
      });
      reduced[K] = blockReduce<Max, JobWarps>(total, reinterpret_cast<float *>(sharedMemory()) +
                                                         K * JobWarps);
    });
    sweep([&](Some &some) { write(args, some); });
  }

  static MLXCEL_INLINE void write(const Arguments &args, Some &some) {
    const auto at = [&](u32 column) {
      return slice(args, some.row, column / SliceWidth) + column % SliceWidth;
    };
    if constexpr (SliceWidth % 4 == 0) {
      const auto value = [&](int c) { return Hook::value(some.values[0][c]); };
      storeVector<2>(reinterpret_cast<u32 *>(at(some.first)),
                     {packBFloats(value(0), value(1)), packBFloats(value(2), value(3))});
    } else {
      some.each([&](auto &values, u32 c) {
        *at(some.first + c) = u16(packBFloats(Hook::value(values), 0));
      });
    }
    some.store(args);
  }
};

} // namespace mlxcel::kernels::prefill
