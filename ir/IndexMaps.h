// An index map gives the column that is read from the column that is computed. Rows are short, so
// questions about a map are settled by evaluating it at every column.
#pragma once

#include "mlir/IR/AffineExpr.h"
#include "llvm/ADT/ArrayRef.h"

namespace mlxcel::dec {

int64_t evaluate(mlir::AffineExpr map, int64_t column);

/// The same map over `width` columns, as a stride and an offset if it is one.
mlir::AffineExpr simplify(mlir::AffineExpr map, int64_t width);

/// `outer` applied to the result of `inner`.
mlir::AffineExpr compose(mlir::AffineExpr outer, mlir::AffineExpr inner, int64_t width);

/// A map that gives `table[column]`, which is `likely` plus a constant if that will do. Null if the
/// table has too little order.
mlir::AffineExpr fit(llvm::ArrayRef<int64_t> table, mlir::AffineExpr likely);

/// Whether each run of `span` columns reads from within one run of `span`.
bool keepsRuns(mlir::AffineExpr map, int64_t width, int64_t span);

/// For a map that keeps runs: the one that reads the same runs, each whole and in order.
mlir::AffineExpr wholeRuns(mlir::AffineExpr map, int64_t width, int64_t span);

} // namespace mlxcel::dec
