// The matvec skeleton, for 1 to 8 rows.
//
// Grid x is cut among the parts, and grid y counts groups of `Tile::Rows` rows. A block starts
// copying its weights to shared memory, waits for its predecessor, stages the inputs, multiplies,
// and runs the epilogue with a thread for each result. On small matrices the copies are done by the
// time the wait ends, so a token pays only for what follows it.
#pragma once

#include "kernels/cuda/TopK.h"
#include "kernels/cuda/matvec/Input.h"
#include "kernels/cuda/matvec/Stream.h"

namespace mlxcel::kernels {

template <typename Shape, typename Tile>
class Matvec {
public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    __shared__ int ids[Chosen + 1];
    const int firstRow = blockIdx.y * Rows;
    if (Tile::RowGroups > 1 && args.rows[firstRow].slot < 0)
      return waitForPredecessor();

    const int warp = uniformWarpIndex();
    const auto start = [&] {
      ownPart(
          [&](auto part) { ownTerm(args, ids, warp, part, [](auto &stream) { stream.start(); }); });
    };
    if constexpr (Chosen > 0 && !Chooses) {
      // See TopK for why these need no wait.
      if (threadIdx.x < Chosen)
        ids[threadIdx.x] =
            __ldcg(operand<int>(args, Routing::IdsOperand) + firstRow * Chosen + threadIdx.x);
      __syncthreads();
    }
    if constexpr (!Chooses)
      start();
    const auto wait = [&] {
      if constexpr (Chooses) {
        route(args, firstRow, warp, ids, start);
      } else {
        finishPreparing();
        waitForPredecessor();
      }
    };
    if constexpr (!Tile::HoldsInputs)
      wait();
    else if constexpr (Rows > 1)
      fetchInputs(args);
    else
      stageInputs<0>(args, {firstRow, sharedMemory(), 0, blockIdx.x == 0}, wait);
    __syncthreads();
    if constexpr (Chooses)
      releaseSuccessor();
    ownPart([&](auto part) { multiply(args, ids, warp, firstRow, part); });
  }

  /// With several rows, every block would spend longer on the inputs than on its weights. So a
  /// launch before `run` stages them once, a row for each block, while `run`'s blocks fetch
  /// weights. Inputs too wide for shared memory are staged so too, and read where they lie.
  static MLXCEL_INLINE void stageApart(const Arguments &args) {
    const int row = blockIdx.x;
    stageInputs<0>(args, {row, apartInputs(args, row / Rows), row % Rows, true},
                   [] { waitForPredecessor(); });
  }

private:
  using Routing = typename Shape::Routing;
  static constexpr int Threads = Tile::Threads, Rows = Tile::Rows, Chosen = Routing::Count;
  static constexpr bool Chooses = Routing::Input::Width > 0;

  template <int I>
  using Input = InputLayout<At<I, typename Shape::Inputs>, At<I, typename Tile::Inputs>>;

  template <int P>
  struct BlockPart {
    using Terms = typename At<P, typename Shape::Parts>::Terms;
    using Epilogue = typename At<P, typename Shape::Parts>::Epilogue;
    using Own = At<P, typename Tile::Parts>;
    template <int T>
    using Stream = WeightStream<At<T, Terms>, At<T, typename Own::Terms>,
                                Input<At<T, Terms>::Input>, Rows, Chosen>;

    u32 firstTile = (blockIdx.x - Own::FirstBlock) * Own::Tiles / Own::Blocks;
    u32 tiles = (blockIdx.x - Own::FirstBlock + 1) * Own::Tiles / Own::Blocks - firstTile;
  };

  template <typename Body>
  static MLXCEL_INLINE void ownPart(Body &&body) {
    unrolled<Shape::Parts::Size>([&](auto index) {
      using Part = BlockPart<decltype(index)::value>;
      if (Shape::Parts::Size == 1 || blockIdx.x - Part::Own::FirstBlock < Part::Own::Blocks)
        body(Part());
    });
  }

  template <typename Part, typename Body>
  static MLXCEL_INLINE void ownTerm(const Arguments &args, const int *ids, int warp, Part part,
                                    Body &&body) {
    unrolled<Part::Terms::Size>([&](auto index) {
      constexpr int T = decltype(index)::value;
      using Own = At<T, typename Part::Own::Terms>;
      if (const u32 own = warp - Own::FirstWarp; Part::Terms::Size == 1 || own < Own::Warps) {
        typename Part::template Stream<T> stream(args, ids, own, part.firstTile, part.tiles);
        body(stream);
      }
    });
  }

  struct Staging {
    int row;
    u8 *base;
    int placedRow;
    bool stores;
  };

  /// Prepares every input, calls `wait`, starts all their loads, then stages them.
  template <int I, typename Wait>
  static MLXCEL_INLINE void stageInputs(const Arguments &args, Staging staging, Wait &&wait) {
    if constexpr (I == Shape::Inputs::Size) {
      wait();
    } else {
      StagedInput<At<I, typename Shape::Inputs>, At<I, typename Tile::Inputs>, Threads> input(
          args, staging.row, staging.base, staging.placedRow);
      stageInputs<I + 1>(args, staging, [&] {
        wait();
        input.load(args);
      });
      input.stage(args, staging.stores);
    }
  }

  static MLXCEL_INLINE u8 *apartInputs(const Arguments &args, int group) {
    return static_cast<u8 *>(args.scratch) + group * Tile::ApartBytes;
  }

  /// Plain loads, since waiting for a copy would wait for all the weights before it.
  static MLXCEL_INLINE void fetchInputs(const Arguments &args) {
    const auto *from = reinterpret_cast<const uint4 *>(apartInputs(args, blockIdx.y));
    waitForPredecessor();
#pragma unroll 6
    for (int piece = threadIdx.x; piece < Tile::ApartBytes / 16; piece += Threads)
      reinterpret_cast<uint4 *>(sharedMemory())[piece] = from[piece];
  }

  /// Waits for the predecessor, leaves the row's experts in `ids`, and calls `start`. The last warp
  /// chooses, since it is the least likely to have input to stage.
  template <typename Start>
  static MLXCEL_INLINE void route(const Arguments &args, int row, int warp, int *ids,
                                  Start &&start) {
    const bool chooser = warp == Threads / 32 - 1;
    TopK<Routing> choice(args, row);
    waitForPredecessor(false);
    if (chooser)
      choice.choose(args, ids);
    __syncthreads();
    start();
    if (chooser && blockIdx.x == 0)
      choice.store(args, ids);
  }

  template <typename Part>
  static MLXCEL_INLINE void multiply(const Arguments &args, const int *ids, int warp, int firstRow,
                                     Part part) {
    using Epilogue = typename Part::Epilogue;
    constexpr u32 BlockColumns = ceilDiv(Part::Own::Tiles, Part::Own::Blocks) * TileRows;
    // Each chosen expert's results start on a new tile.
    constexpr u32 Run = Part::Own::RunColumns, PaddedRun = roundUp(Run, TileRows);

    typename Epilogue::Values values;
    u32 row, own, column;
    const auto load = [&](u32 index) {
      row = Rows > 1 ? index / BlockColumns : 0;
      own = index - row * BlockColumns;
      const u32 padded = part.firstTile * TileRows + own;
      column = padded / PaddedRun * Run + padded % PaddedRun;
      if (row >= Rows || own >= part.tiles * TileRows || padded % PaddedRun >= Run)
        return false;
      Epilogue::prepare(args, firstRow + row, column, values);
      Epilogue::load(args, firstRow + row, column, values);
      return true;
    };

    // The epilogue's first loads are in flight during the products.
    bool holds = load(threadIdx.x);
    ownTerm(args, ids, warp, part, [&](auto &stream) {
      stream.run(Tile::HoldsInputs ? sharedMemory() : apartInputs(args, blockIdx.y));
    });
    __syncthreads();
#pragma unroll 1
    for (u32 first = 0; first < Rows * BlockColumns; first += Threads) {
      if (first > 0)
        holds = load(first + threadIdx.x);
      if (!holds)
        continue;
      unrolled<Part::Terms::Size>([&](auto index) {
        constexpr int T = decltype(index)::value;
        values.anchor[T] = Part::template Stream<T>::result(row, own);
      });
      Epilogue::store(args, firstRow + row, column, values);
    }
  }
};

} // namespace mlxcel::kernels
