// A product is one warp's running sums of some tiles of weights times some rows of input. It has:
//
//   Slab                          How its weights lie in shared memory: see SharedSlabs.h.
//   add(slabs, inputs, notes)     Takes one slab of each tile, and the same columns of the inputs.
//   rowOfLane(), columnOfLane()   Where this lane's first result lies.
//   take(body)                    Calls `body(row, column, sum)` for each of this lane's results,
//                                 with its distance from the first, and starts again.
//
// A result's bits depend on which slabs came between two takes, and not on the other rows.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/matmul/FloatProducts.h"
#include "kernels/cuda/matmul/IntegerProducts.h"

namespace mlxcel::kernels::matmul {

/// Where in a row's record the columns begin that one tile of a matrix takes.
template <typename Term>
MLXCEL_INLINE u32 sliceStart(u32 tile) {
  if constexpr (Term::Heads == 1)
    return 0;
  else
    return tile / (Term::Rows / Term::Heads / TileRows) * roundUp(Term::Columns, StepColumns);
}

/// `Rows` of input lie `Pitch` bytes apart. For several tiles they are whole octets.
template <typename Term, typename Input, int Tiles, int Rows, int Pitch>
MLXCEL_INLINE auto makeProduct() {
  using Format = typename Term::Format;
  if constexpr (Format::IsFloat)
    return FloatProduct<Format, Term::Columns, Tiles, Rows, Pitch>();
  else if constexpr (Format::MultipliesFloats)
    return ScaledFloatProduct<Format, Term::Columns, Tiles, Rows, Pitch>();
  else if constexpr (Tiles == 1)
    return DotProduct<Format, Term::Columns, Input, Rows, Pitch>();
  else
    return IntegerProduct<Format, Term::Columns, Input, Tiles, Rows / 8, Pitch>();
}

template <typename Term, typename Input, int Tiles, int Rows, int Pitch>
using Product = decltype(makeProduct<Term, Input, Tiles, Rows, Pitch>());

} // namespace mlxcel::kernels::matmul
