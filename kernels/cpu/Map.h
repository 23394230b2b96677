// The skeletons that only move a row through a hook: map and gather.
#pragma once

#include "kernels/cpu/Hooks.h"
#include "kernels/cpu/QuantisedProduct.h"

namespace mlxcel::kernels::cpu {

template <class Shape>
MLXCEL_INLINE void map(const Arguments &args, const Worker &worker) {
  using Body = typename Shape::Body;
  constexpr int Columns = Body::Reductions > 0 ? Body::Span : 256;
  constexpr int Pieces = piecesOf(Body::Width, Columns);
  const Range items = worker.items(args.rowCount * Pieces);
  for (int item = items.begin; item < items.end; ++item)
    finish<Body, Columns>(args, item / Pieces, item % Pieces);
}

template <class Shape>
MLXCEL_INLINE void readTableRow(const Arguments &args, int row, float *values) {
  const Matrix &table = matrixOperand(args, Shape::TableOperand);
  if (table.readRow)
    table.readRow(table, row, values);
  else if constexpr (!Shape::Format::IsFloat)
    readTiledRow<typename Shape::Format>(table.data, Shape::Columns, row, values);
}

template <class Shape>
MLXCEL_INLINE void gather(const Arguments &args, const Worker &worker) {
  using Epilogue = typename Shape::Epilogue;
  auto *values = static_cast<float *>(worker.scratch);
  const Range items = worker.items(args.rowCount * Shape::Count);
  for (int item = items.begin; item < items.end; ++item) {
    const int row = item / Shape::Count, index = item % Shape::Count;
    readTableRow<Shape>(args, least(most(Shape::id(args, row, index), 0), Shape::Rows - 1), values);
    finish<Epilogue, Shape::Columns>(args, row, index, Anchors<1>{values});
  }
}

} // namespace mlxcel::kernels::cpu
