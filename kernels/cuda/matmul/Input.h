// A matmul's prologue: a block evaluates the input hooks for one row. It keeps each result as int8
// with notes on each chunk, as pairs of bfloat16, or both.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/matmul/FloatProducts.h"

namespace mlxcel::kernels::matmul {

/// Where an input lies in a row's record. It is `Slices` runs of `SliceColumns`, each padded to
/// whole steps, and columns count that padding. An offset of -1 means that no term needs that form.
template <typename Hook, typename Tile>
struct InputLayout {
  static constexpr int SliceColumns = Hook::Width / Tile::Slices;
  static constexpr int PaddedSlice = roundUp(SliceColumns, StepColumns);
  /// A chunk's notes are its scale and the sum of its codes; with `HalfSums`, each half's sum too.
  static constexpr int NoteFloats = Tile::HalfSums ? 4 : 2;

  /// Four floats lie as two `SplitPair`s.
  template <bool AsFloats>
  static MLXCEL_INLINE u8 *values(u8 *record, u32 column) {
    return record + (AsFloats ? Tile::FloatsOffset + 4 * column : Tile::CodesOffset + column);
  }
  static MLXCEL_INLINE float *notes(u8 *record, u32 chunk) {
    return reinterpret_cast<float *>(record + Tile::NotesOffset) + chunk * NoteFloats;
  }
};

template <typename Shape, typename Tile, int I>
using InputOf = InputLayout<At<I, typename Shape::Inputs>, At<I, typename Tile::Inputs>>;

/// Which forms a block reads, of the inputs that have both.
struct Forms {
  bool codes = true, floats = true;
};

/// It stages `Width` columns from `origin`, which are whole slices.
template <typename Hook, typename Tile, int Threads, int Width = Hook::Width>
class StagedInput {
public:
  /// Before the wait.
  MLXCEL_INLINE StagedInput(const Arguments &args, int row, u8 *record, Forms forms, u32 origin = 0)
      : record(record), forms(forms), origin(origin), held(row, origin, threadIdx.x) {
    held.prepare(args);
  }

  /// After it.
  MLXCEL_INLINE void load(const Arguments &args) { held.load(args); }

  /// Calls `afterLoads` once its last loads have started. A barrier must follow.
  template <typename AfterLoads>
  MLXCEL_INLINE void stage(const Arguments &args, bool stores, AfterLoads &&afterLoads) {
#pragma unroll 1
    for (int first = 0; first < Width - Rest; first += PassColumns) {
      if (first > 0)
        held = loaded<PassColumns>(args, first);
      if (first + PassColumns == Width)
        afterLoads();
      finish(args, held, stores);
    }
    if constexpr (Rest > 0) {
      auto rest = loaded<Rest>(args, Width - Rest);
      afterLoads();
      finish(args, rest, stores);
    }
    zeroPadding();
  }

  /// All of it for one of `Tile::Pieces` blocks, which share the row. It waits for the predecessor.
  static MLXCEL_INLINE void stagePiece(const Arguments &args, int row, u8 *record, int piece) {
    constexpr int Whole = Tile::Pieces > 1 ? 4 * Threads : Hook::Width;
    constexpr int Last = Hook::Width - (Tile::Pieces - 1) * Whole;
    StagedInput input(record);
    const auto stage = [&](auto pass) {
      pass.prepare(args);
      waitForPredecessor();
      pass.load(args);
      input.finish(args, pass, true);
    };
    if (Last == Whole || piece + 1 < Tile::Pieces)
      stage(Columns<Hook, Whole, Threads, Run>(row, piece * Whole, threadIdx.x));
    else
      stage(Columns<Hook, Last, Threads, Run>(row, piece * Whole, threadIdx.x));
    if (piece == 0)
      input.zeroPadding();
  }

private:
  explicit MLXCEL_INLINE StagedInput(u8 *record) : record(record) {}

  using Layout = InputLayout<Hook, Tile>;
  static constexpr int SliceColumns = Layout::SliceColumns, NoteFloats = Layout::NoteFloats;
  static constexpr int Padding = Layout::PaddedSlice - SliceColumns;
  static constexpr int PassColumns = Tile::PassColumns < Width ? Tile::PassColumns : Width;
  static constexpr int Rest = Width % PassColumns;
  static constexpr int Run = SliceColumns % 4 == 0 ? 4 : 1, Warps = Threads / 32;

  MLXCEL_INLINE void zeroPadding() {
    for (int slice = warpIndex(); Padding > 0 && slice < Tile::Slices; slice += Warps) {
      const u32 first = slice * Layout::PaddedSlice + SliceColumns;
      if (Tile::CodesOffset >= 0 && laneIndex() < Padding / 32 * NoteFloats)
        Layout::notes(record, first / 32)[laneIndex()] = 0;
      for (int i = laneIndex(); Tile::FloatsOffset >= 0 && i < Padding; i += 32)
        writeFloats({0.0F}, first + i);
    }
  }

  MLXCEL_INLINE void writeFloats(const float (&values)[1], u32 column) {
    const SplitPair split(values[0], 0);
    auto *pair = reinterpret_cast<u16 *>(Layout::template values<true>(record, column / 2 * 2));
    pair[column % 2] = u16(split.high);
    pair[column % 2 + 2] = u16(split.low);
  }

  MLXCEL_INLINE void writeFloats(const float (&values)[4], u32 column) {
    const SplitPair first(values[0], values[1]), second(values[2], values[3]);
    *reinterpret_cast<uint4 *>(Layout::template values<true>(record, column)) = {
        first.high, first.low, second.high, second.low};
  }

  template <int Count>
  MLXCEL_INLINE Columns<Hook, Count, Threads, Run> loaded(const Arguments &args, int first) const {
    Columns<Hook, Count, Threads, Run> pass(held.row, origin + first, threadIdx.x);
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
      if (Tile::FloatsOffset >= 0 && (Tile::CodesOffset < 0 || forms.floats) && holds)
        writeFloats(values, column + slice * Padding);
      if constexpr (Tile::CodesOffset >= 0)
        if ((Tile::FloatsOffset < 0 || forms.codes) && pass.warpHolds(r))
          quantize(values, column + slice * Padding, holds);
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
    *reinterpret_cast<u32 *>(Layout::template values<false>(record, column)) = packed;
    float *to = Layout::notes(record, column / 32);
    const float scale = largest * (1.0F / 127);
    if (laneIndex() % 8 == 0 && Tile::HalfSums)
      *reinterpret_cast<float4 *>(to) = {scale, float(sum + other), float(sum), float(other)};
    else if (laneIndex() % 8 == 0)
      *reinterpret_cast<float2 *>(to) = {scale, float(sum + other)};
  }

  static MLXCEL_INLINE u32 larger(u32 a, u32 b) { return a < b ? b : a; }

  u8 *record;
  Forms forms;
  u32 origin = 0;
  Columns<Hook, PassColumns, Threads, Run> held;
};

/// Prepares every input, calls `wait`, starts all their loads, then writes them to `record`. It
/// calls `afterLoads` when no load is left to start.
template <typename Shape, typename Tile, int I = 0, typename Wait, typename AfterLoads>
MLXCEL_INLINE void stageInputs(const Arguments &args, int row, u8 *record, Forms forms, bool stores,
                               Wait &&wait, AfterLoads &&afterLoads) {
  if constexpr (I == Shape::Inputs::Size) {
    wait();
  } else {
    StagedInput<At<I, typename Shape::Inputs>, At<I, typename Tile::Inputs>, Tile::InputThreads>
        input(args, row, record, forms);
    const auto waitAndLoad = [&] {
      wait();
      input.load(args);
    };
    // The later inputs are written first.
    stageInputs<Shape, Tile, I + 1>(args, row, record, forms, stores, waitAndLoad, [] {});
    input.stage(args, stores, afterLoads);
  }
}

/// The same as a launch of its own, into the scratch. Grid x counts rows, and y the inputs' pieces.
template <typename Shape, typename Tile>
MLXCEL_INLINE void stageApart(const Arguments &args) {
  // Until its wait the next launch reads only weights and ids. So without ids it may start at once.
  if constexpr (Shape::Routing::Count == 0)
    releaseSuccessor();
  const int row = blockIdx.x;
  if (args.rows[row].slot < 0)
    return waitForPredecessor();
  u32 piece = blockIdx.y;
  unrolled<Shape::Inputs::Size>([&](auto index) {
    using Hook = At<decltype(index)::value, typename Shape::Inputs>;
    using Own = At<decltype(index)::value, typename Tile::Inputs>;
    if (piece < Own::Pieces)
      StagedInput<Hook, Own, Tile::InputThreads>::stagePiece(
          args, row, scratchAt<u8>(args, row * Tile::RecordBytes), piece);
    piece -= Own::Pieces;
  });
}

} // namespace mlxcel::kernels::matmul
