// The matmul skeleton for many rows, with the very bits of Matvec.h. It has three launches:
//
//   stage      Evaluates the input hooks, into a record for each row in the scratch.
//   multiply   The grid is cut among the terms. It reads each packed weight once, runs no hook, and
//              leaves its sums in the scratch.
//   finish     `finishColumns` adds up what is left to add, and runs the epilogues.
//
// The first and the last move few bytes. Both let their successor start at once, so the next
// `multiply` fills its rings as soon as this one's blocks leave, and memory stays busy.
#pragma once

#include "kernels/cuda/Epilogue.h"
#include "kernels/cuda/TopK.h"
#include "kernels/cuda/matmul/Input.h"
#include "kernels/cuda/matmul/Pipeline.h"

namespace mlxcel::kernels::matmul {

template <typename Shape, typename Tile>
struct Matmul {
  using Routing = typename Shape::Routing;

  /// Where this kernel picks the experts, each row has one more block, which does that.
  static MLXCEL_INLINE void stage(const Arguments &args) {
    if constexpr (Routing::Input::Width > 0)
      if (blockIdx.y == gridDim.y - 1)
        return warpIndex() == 0 ? topK<Routing>(args) : waitForPredecessor(false);
    stageApart<Shape, Tile>(args);
  }

  static MLXCEL_INLINE void multiply(const Arguments &args) {
    unrolled<Tile::Terms::Size>([&](auto index) {
      using Term = At<decltype(index)::value, typename Tile::Terms>;
      using Own = At<decltype(index)::value, typename Tile::TermTiles>;
      if (const u32 block = blockIdx.x - Own::FirstBlock; block < Own::Blocks)
        Pipeline<Term, Own, InputOf<Shape, Tile, Term::Input>, Routing>(args, block).run();
    });
  }
};

} // namespace mlxcel::kernels::matmul
