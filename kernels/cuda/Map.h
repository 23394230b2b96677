// The map and gather skeletons. Grid x counts pieces of a row, and grid y rows.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Warp.h"
#include "kernels/cuda/Weights.h"

namespace mlxcel::kernels {

/// A block takes one run of the reductions or, with none, a column for each thread.
template <typename Shape, int Threads>
MLXCEL_INLINE void map(const Arguments &args) {
  using Body = typename Shape::Body;
  constexpr int Count = Body::Reductions ? Body::Span : Threads;
  constexpr int Run = Body::Reductions && Count % 4 == 0 ? 4 : 1;
  __shared__ float partials[Body::Reductions * Threads / 32 + 1];

  Columns<Body, Count, Threads, Run> columns(blockIdx.y, blockIdx.x * Count, threadIdx.x);
  const bool inRow = Body::Reductions || columns.first + threadIdx.x < Body::Width;
  if (inRow)
    columns.prepare(args);
  waitForPredecessor();
  if (!inRow)
    return;
  columns.load(args);
  if constexpr (Body::Reductions > 0)
    columns.reduce(partials);
  columns.store(args);
}

/// A thread takes four columns of one of the table's rows.
template <typename Shape, int Threads>
MLXCEL_INLINE void gather(const Arguments &args) {
  using Epilogue = typename Shape::Epilogue;
  const int row = blockIdx.y, index = blockIdx.x % Shape::Count;
  const u32 first = (blockIdx.x / Shape::Count * Threads + threadIdx.x) * 4;
  float weights[4] = {};
  if (first < Shape::Columns) {
    const u32 token = Shape::id(args, row, index);
    loadWeights<typename Shape::Format, Shape::Columns>(
        operand<u8>(args, Shape::TableOperand), token < Shape::Rows ? token : 0, first, weights);
  }
  waitForPredecessor();
#pragma unroll
  for (int i = 0; i < 4; ++i)
    if (first + i < Shape::Columns) {
      const int column = index * Shape::Columns + first + i;
      typename Epilogue::Values values;
      Epilogue::prepare(args, row, column, values);
      Epilogue::load(args, row, column, values);
      values.anchor[0] = weights[i];
      Epilogue::store(args, row, column, values);
    }
}

} // namespace mlxcel::kernels
