// A matvec's prologue: every block evaluates an input hook for its rows and keeps the result in
// shared memory, as int8 with a scale for each chunk, as floats, or both.
#pragma once

#include "kernels/common/Slabs.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

/// `Tile` gives the input's place in shared memory. A row is `Slices` runs of `SliceColumns`, each
/// padded as the weights are. An offset of -1 means that no term needs that form.
template <typename Hook, typename Tile, int Threads, int Rows>
class StagedInput {
public:
  static constexpr int SliceColumns = Hook::Width / Tile::Slices;
  static constexpr int CodeSlice = roundUp(SliceColumns, StepColumns);
  static constexpr int FloatSlice = roundUp(SliceColumns, FloatPitch);
  /// A chunk has its scale and the sum of its codes; with `HalfSums`, its scale and two sums.
  static constexpr bool HalfSums = Tile::HalfSums;
  static constexpr int MetaFloats = HalfSums ? 4 : 2;

  static MLXCEL_INLINE u8 *codes(int row) {
    return sharedMemory() + Tile::CodesOffset + row * Tile::CodesPitch;
  }
  static MLXCEL_INLINE float *meta(int row) {
    return reinterpret_cast<float *>(sharedMemory() + Tile::MetaOffset + row * Tile::MetaPitch);
  }
  static MLXCEL_INLINE float *floats(int row) {
    return reinterpret_cast<float *>(sharedMemory() + Tile::FloatsOffset) +
           row * Tile::Slices * FloatSlice;
  }

  /// Before the wait.
  MLXCEL_INLINE void prepare(const Arguments &args, int firstRow) {
    zeroPadding();
    begin(args, held, firstRow, 0);
  }

  /// After it. A barrier must follow.
  MLXCEL_INLINE void stage(const Arguments &args, int firstRow, bool stores) {
#pragma unroll 1
    for (int row = 0; row < Rows; row += Together) {
#pragma unroll 1
      for (int first = 0; first < Passes * PassColumns; first += PassColumns) {
        if (row + first > 0)
          begin(args, held, firstRow + row, first);
        finish(args, held, row, stores);
      }
      if constexpr (Rest > 0) {
        Columns<Hook, Rest, Threads, Run> rest[Together];
        begin(args, rest, firstRow + row, Passes * PassColumns);
        finish(args, rest, row, stores);
      }
    }
  }

private:
  static constexpr int Together = Tile::RowsTogether, PassColumns = Tile::PassColumns;
  static constexpr int Passes = Hook::Width / PassColumns, Rest = Hook::Width % PassColumns;
  static constexpr int Run = SliceColumns % 4 == 0 ? 4 : 1, Warps = Threads / 32;

  static MLXCEL_INLINE void zeroPadding() {
    constexpr int CodePadding = (CodeSlice - SliceColumns) / 32 * MetaFloats;
    constexpr int FloatPadding = FloatSlice - SliceColumns;
    for (int slice = warpIndex(); slice < Rows * Tile::Slices; slice += Warps) {
      const int row = slice / Tile::Slices, end = slice % Tile::Slices + 1;
      if (Tile::CodesOffset >= 0 && laneIndex() < CodePadding)
        meta(row)[end * CodeSlice / 32 * MetaFloats - 1 - laneIndex()] = 0;
      for (int i = laneIndex(); Tile::FloatsOffset >= 0 && i < FloatPadding; i += 32)
        floats(row)[end * FloatSlice - 1 - i] = 0;
    }
  }

  template <typename Pass>
  static MLXCEL_INLINE void begin(const Arguments &args, Pass (&rows)[Together], int row,
                                  int first) {
#pragma unroll
    for (int r = 0; r < Together; ++r) {
      rows[r] = Pass(row + r, first, threadIdx.x);
      rows[r].prepare(args);
    }
  }

  template <typename Pass>
  static MLXCEL_INLINE void finish(const Arguments &args, Pass (&rows)[Together], int row,
                                   bool stores) {
#pragma unroll
    for (int r = 0; r < Together; ++r)
      rows[r].load(args);
    if constexpr (Hook::Reductions > 0 && Hook::Span == Hook::Width) {
      reduceRows(rows, row);
    } else if constexpr (Hook::Reductions > 0) {
#pragma unroll
      for (int r = 0; r < Together; ++r)
        rows[r].reduceSpans();
    }
#pragma unroll
    for (int r = 0; r < Together; ++r)
      write(rows[r], row + r);
    if (Hook::Stores && stores) {
#pragma unroll
      for (int r = 0; r < Together; ++r)
        rows[r].store(args);
    }
  }

  /// The rows share each barrier.
  template <typename Pass>
  static MLXCEL_INLINE void reduceRows(Pass (&rows)[Together], int firstRow) {
    __shared__ __align__(16) float partials[Rows][Hook::Reductions][Warps];
    unrolled<Hook::Reductions>([&](auto index) {
      constexpr int K = decltype(index)::value;
      constexpr bool Max = Hook::isMax(K);
#pragma unroll
      for (int r = 0; r < Together; ++r) {
        const float total = laneReduce<Max>(rows[r].template threadTotal<K>());
        if (laneIndex() == 0)
          partials[firstRow + r][K][warpIndex()] = total;
      }
      __syncthreads();
#pragma unroll
      for (int r = 0; r < Together; ++r)
        rows[r].template setReduced<K>(combineAll<Max, Warps>(partials[firstRow + r][K]));
    });
  }

  template <typename Pass>
  static MLXCEL_INLINE void write(Pass &pass, int row) {
#pragma unroll
    for (int r = 0; r < Pass::Runs; ++r) {
      const bool holds = pass.holds(r);
      const u32 column = pass.first + pass.offset(r);
      const u32 slice = Tile::Slices > 1 ? column / SliceColumns : 0;
      float values[Run];
#pragma unroll
      for (int c = 0; c < Run; ++c)
        values[c] = holds ? Hook::value(pass.values[r][c]) : 0.0F;
      if constexpr (Tile::FloatsOffset >= 0) {
        float *to = floats(row) + column + slice * (FloatSlice - SliceColumns);
        if (holds && Run == 1)
          *to = values[0];
        else if (holds)
          *reinterpret_cast<float4 *>(to) = {values[0], values[1 % Run], values[2 % Run],
                                             values[3 % Run]};
      }
      if constexpr (Tile::CodesOffset >= 0)
        if (pass.warpHolds(r))
          quantize(values, row, column + slice * (CodeSlice - SliceColumns), holds);
    }
  }

  /// Eight lanes hold a chunk.
  static MLXCEL_INLINE void quantize(const float (&values)[4], int row, u32 column, bool holds) {
    // As integers, so that a NaN is the largest and reaches the result through the scale.
    u32 top = 0;
#pragma unroll
    for (int c = 0; c < 4; ++c)
      top = larger(top, math::asBits(values[c]) & 0x7FFFFFFFU);
#pragma unroll
    for (int step = 1; step < 8; step *= 2)
      top = larger(top, __shfl_xor_sync(AllLanes, top, step));
    const float largest = math::asFloat(top);
    const float up = math::divide(127.0F, math::max(largest, 1e-30F));

    // Adding 1.5 * 2^23 leaves the rounded value in the low bits.
    u32 rounded[4];
#pragma unroll
    for (int c = 0; c < 4; ++c)
      rounded[c] = math::asBits(math::fma(values[c], up, 0x1.8p23F));
    const u32 packed = __byte_perm(__byte_perm(rounded[0], rounded[1], 0x40),
                                   __byte_perm(rounded[2], rounded[3], 0x40), 0x5410);
    int sum = dot4(0x01010101U, packed, 0);
    sum += __shfl_xor_sync(AllLanes, sum, 1);
    sum += __shfl_xor_sync(AllLanes, sum, 2);
    const int other = __shfl_xor_sync(AllLanes, sum, 4);
    if (!holds)
      return;
    *reinterpret_cast<u32 *>(codes(row) + column) = packed;
    float *to = meta(row) + column / 32 * MetaFloats;
    const float scale = largest * (1.0F / 127);
    if (laneIndex() % 8 == 0 && HalfSums)
      *reinterpret_cast<float4 *>(to) = {scale, float(sum + other), float(sum), float(other)};
    else if (laneIndex() % 8 == 0)
      *reinterpret_cast<float2 *>(to) = {scale, float(sum + other)};
  }

  static MLXCEL_INLINE u32 larger(u32 a, u32 b) { return a < b ? b : a; }

  Columns<Hook, PassColumns, Threads, Run> held[Together];
};

} // namespace mlxcel::kernels
