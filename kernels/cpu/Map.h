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
MLXCEL_INLINE void gather(const Arguments &args, const Worker &worker) {
  using Epilogue = typename Shape::Epilogue;
  const Matrix &table = matrixOperand(args, Shape::TableOperand);
  auto *values = static_cast<float *>(worker.scratch);
  const Range rows = worker.items(args.rowCount);
  for (int row = rows.begin; row < rows.end; ++row) {
    const int token = least(most(args.rows[row].token, 0), Shape::Rows - 1);
    if (table.readRow)
      table.readRow(table, token, values);
    else if constexpr (!Shape::Format::IsFloat)
      readTiledRow<typename Shape::Format>(table.data, Epilogue::Width, token, values);
    finish<Epilogue>(args, row, 0, Anchors<1>{values});
  }
}

} // namespace mlxcel::kernels::cpu
