// A matvec's prologue: a block evaluates an input hook for one row, and keeps the result as int8
// with a scale for each chunk, as floats, or both.
#pragma once

#include "kernels/common/Slabs.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

/// Where an input's rows lie, counted from `base`. A row is `Slices` runs of `SliceColumns`, each
/// padded as the weights are. An offset of -1 means that no term needs that form.
template <typename Hook, typename Tile>
struct InputLayout {
  static constexpr int SliceColumns = Hook::Width / Tile::Slices;
  static constexpr int CodeSlice = roundUp(SliceColumns, StepColumns);
  static constexpr int FloatSlice = roundUp(SliceColumns, FloatPitch);
  /// A chunk has its scale and the sum of its codes; with `HalfSums`, each half's sum too.
  static constexpr int MetaFloats = Tile::HalfSums ? 4 : 2;

  /// The word of a column that 4 divides. One row is in order. Several are in `mma`'s order: 16
  /// bytes are two words each of rows r and r + 2, and a step's four chunks lie side by side.
  static MLXCEL_INLINE u8 *codes(u32 row, u32 column, u8 *base) {
    if constexpr (Tile::Rows == 1)
      return base + Tile::CodesOffset + column;
    const u32 line = row / 4 * 2 + row % 2, word = column / 4 % 8;
    return base + Tile::CodesOffset + line * Tile::CodesPitch + column / StepColumns * 256 +
           word / 2 * 64 + column / 32 % 4 * 16 + word % 2 * 8 + row / 2 % 2 * 4;
  }
  static MLXCEL_INLINE float *meta(int row, u8 *base) {
    return reinterpret_cast<float *>(base + Tile::MetaOffset + row * Tile::MetaPitch);
  }
  static MLXCEL_INLINE float *floats(int row, u8 *base) {
    return reinterpret_cast<float *>(base + Tile::FloatsOffset) + row * Tile::Slices * FloatSlice;
  }
};

/// Writes row `row` of an input as row `placedRow` of the layout at `base`.
template <typename Hook, typename Tile, int Threads>
class StagedInput {
public:
  /// Before the wait.
  MLXCEL_INLINE StagedInput(const Arguments &args, int row, u8 *base, int placedRow)
      : base(base), placedRow(placedRow), held(row, 0, threadIdx.x) {
    held.prepare(args);
  }

  /// After it.
  MLXCEL_INLINE void load(const Arguments &args) { held.load(args); }

  /// A barrier must follow.
  MLXCEL_INLINE void stage(const Arguments &args, bool stores) {
#pragma unroll 1
    for (int first = 0; first < Hook::Width - Rest; first += PassColumns) {
      if (first > 0)
        held = loaded<PassColumns>(args, first);
      finish(args, held, stores);
    }
    if constexpr (Rest > 0) {
      auto rest = loaded<Rest>(args, Hook::Width - Rest);
      finish(args, rest, stores);
    }
    zeroPadding();
  }

private:
  using Layout = InputLayout<Hook, Tile>;
  static constexpr int SliceColumns = Layout::SliceColumns, CodeSlice = Layout::CodeSlice,
                       FloatSlice = Layout::FloatSlice, MetaFloats = Layout::MetaFloats;
  static constexpr int PassColumns = Tile::PassColumns, Rest = Hook::Width % PassColumns;
  static constexpr int Run = SliceColumns % 4 == 0 ? 4 : 1, Warps = Threads / 32;

  MLXCEL_INLINE void zeroPadding() {
    constexpr int CodePadding = (CodeSlice - SliceColumns) / 32 * MetaFloats;
    constexpr int FloatPadding = FloatSlice - SliceColumns;
    for (int end = warpIndex() + 1; CodePadding + FloatPadding > 0 && end <= Tile::Slices;
         end += Warps) {
      if (Tile::CodesOffset >= 0 && laneIndex() < CodePadding)
        Layout::meta(placedRow, base)[end * CodeSlice / 32 * MetaFloats - 1 - laneIndex()] = 0;
      for (int i = laneIndex(); Tile::FloatsOffset >= 0 && i < FloatPadding; i += 32)
        Layout::floats(placedRow, base)[end * FloatSlice - 1 - i] = 0;
    }
  }

  template <int Count>
  MLXCEL_INLINE Columns<Hook, Count, Threads, Run> loaded(const Arguments &args, int first) const {
    Columns<Hook, Count, Threads, Run> pass(held.row, first, threadIdx.x);
    pass.prepare(args);
    pass.load(args);
    return pass;
  }

  template <typename Pass>
  MLXCEL_INLINE void finish(const Arguments &args, Pass &pass, bool stores) {
    if constexpr (Hook::Reductions > 0 && Hook::Span == Hook::Width) {
      __shared__ __align__(16) float partials[Hook::Reductions * Warps];
      pass.reduce(partials);
    } else if constexpr (Hook::Reductions > 0) {
      pass.reduceSpans();
    }
    write(pass);
    if (stores)
      pass.store(args);
  }

  template <typename Pass>
  MLXCEL_INLINE void write(Pass &pass) {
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
        float *to = Layout::floats(placedRow, base) + column + slice * (FloatSlice - SliceColumns);
        if (holds && Run == 1)
          *to = values[0];
        else if (holds)
          *reinterpret_cast<float4 *>(to) = {values[0], values[1 % Run], values[2 % Run],
                                             values[3 % Run]};
      }
      if constexpr (Tile::CodesOffset >= 0)
        if (pass.warpHolds(r))
          quantize(values, column + slice * (CodeSlice - SliceColumns), holds);
    }
  }

  /// Eight lanes hold a chunk.
  MLXCEL_INLINE void quantize(const float (&values)[4], u32 column, bool holds) {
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
    *reinterpret_cast<u32 *>(Layout::codes(placedRow, column, base)) = packed;
    float *to = Layout::meta(placedRow, base) + column / 32 * MetaFloats;
    const float scale = largest * (1.0F / 127);
    if (laneIndex() % 8 == 0 && Tile::HalfSums)
      *reinterpret_cast<float4 *>(to) = {scale, float(sum + other), float(sum), float(other)};
    else if (laneIndex() % 8 == 0)
      *reinterpret_cast<float2 *>(to) = {scale, float(sum + other)};
  }

  static MLXCEL_INLINE u32 larger(u32 a, u32 b) { return a < b ? b : a; }

  u8 *base;
  int placedRow;
  Columns<Hook, PassColumns, Threads, Run> held;
};

} // namespace mlxcel::kernels
