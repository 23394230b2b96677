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

    const auto start = [&](bool routed) {
      ownPart([&](auto part) {
        ownTerm(args, ids, part, [&](auto &stream, bool isRouted) {
          if (isRouted == routed)
            stream.start();
        });
      });
    };
    start(false);
    stageInputs<0>(args, firstRow, [&] {
      if constexpr (Chosen > 0) {
        route(args, firstRow, ids);
        start(true);
      } else {
        waitForPredecessor();
      }
    });
    __syncthreads();
    ownPart([&](auto part) { multiply(args, ids, firstRow, part); });
  }

private:
  using Routing = typename Shape::Routing;
  static constexpr int Threads = Tile::Threads, Rows = Tile::Rows, Chosen = Routing::Count;

  template <int I>
  using Input =
      StagedInput<At<I, typename Shape::Inputs>, At<I, typename Tile::Inputs>, Threads, Rows>;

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
  static MLXCEL_INLINE void ownTerm(const Arguments &args, const int *ids, Part part, Body &&body) {
    unrolled<Part::Terms::Size>([&](auto index) {
      constexpr int T = decltype(index)::value;
      using Own = At<T, typename Part::Own::Terms>;
      if (Part::Terms::Size == 1 || u32(warpIndex() - Own::FirstWarp) < Own::Warps) {
        typename Part::template Stream<T> stream(args, ids, part.firstTile, part.tiles);
        body(stream, At<T, typename Part::Terms>::Routing != Routed::No);
      }
    });
  }

  /// Prepares every input, calls `wait`, then stages them.
  template <int I, typename Wait>
  static MLXCEL_INLINE void stageInputs(const Arguments &args, int firstRow, Wait &&wait) {
    if constexpr (I == Shape::Inputs::Size) {
      wait();
    } else {
      Input<I> input;
      input.prepare(args, firstRow);
      stageInputs<I + 1>(args, firstRow, wait);
      input.stage(args, firstRow, blockIdx.x == 0);
    }
  }

  /// Waits for the predecessor, then leaves the row's experts in `ids`.
  static MLXCEL_INLINE void route(const Arguments &args, int row, int *ids) {
    if constexpr (Routing::Input::Width == 0) {
      waitForPredecessor();
      if (threadIdx.x < Chosen)
        ids[threadIdx.x] = operand<int>(args, Routing::IdsOperand)[row * Chosen + threadIdx.x];
    } else if (warpIndex() == 0) {
      TopK<Routing> choice(args, row);
      waitForPredecessor();
      const int id = choice.choose(args);
      if (threadIdx.x < Chosen)
        ids[threadIdx.x] = id;
      if (blockIdx.x == 0)
        choice.store(args);
    } else {
      waitForPredecessor();
    }
    __syncthreads();
  }

  template <typename Part>
  static MLXCEL_INLINE void multiply(const Arguments &args, const int *ids, int firstRow,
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
    ownTerm(args, ids, part, [](auto &stream, bool) { stream.run(); });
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
