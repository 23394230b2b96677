// Writes the region of a `dec.map` as ordinary arithmetic.
#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

class MapBuilder;

struct Scalar {
  MapBuilder &builder;
  mlir::Value value;
};

class MapBuilder {
public:
  /// A map of one result, which `body` computes.
  static mlir::Value build(mlir::OpBuilder &builder, mlir::Location location, int64_t width,
                           llvm::function_ref<Scalar(MapBuilder &)> body);

  /// Writes where `builder` stands, in a region that runs for each of `width` columns.
  MapBuilder(mlir::OpBuilder &builder, mlir::Location location, int64_t width)
      : builder(builder), location(location), width(width) {}

  mlir::AffineExpr column() { return builder.getAffineDimExpr(0); }
  Scalar constant(float value);
  Scalar read(mlir::Value tensor, mlir::AffineExpr index);
  /// A narrower tensor is tiled, and a scalar of this region is itself.
  Scalar read(mlir::Value tensor);
  Scalar past(mlir::Value tensor, mlir::Value history, int64_t lag);
  Scalar earlier(mlir::Value tensor, int64_t lag);
  Scalar lookup(mlir::Value tensor, Scalar id);
  Scalar lookup(mlir::Value tensor, Scalar id, int64_t stride, Scalar offset);
  /// A float that holds an id, as one.
  Scalar toId(Scalar value);
  /// Rounds towards zero.
  Scalar truncate(Scalar value);
  Scalar index(mlir::AffineExpr index);
  Scalar position(int64_t axis = 0);
  Scalar token();
  Scalar context();
  Scalar sum(Scalar value, int64_t span);
  Scalar largest(Scalar value, int64_t span);
  /// a < b ? ifLess : otherwise
  Scalar selectLess(Scalar a, Scalar b, Scalar ifLess, Scalar otherwise);

  /// An op of `arith` or `math` on floats, by name.
  Scalar apply(llvm::StringRef op, mlir::ValueRange operands);

private:
  mlir::AffineMap columns(mlir::AffineExpr index);

  mlir::OpBuilder &builder;
  mlir::Location location;
  int64_t width;
};

inline Scalar apply(llvm::StringRef op, Scalar x) { return x.builder.apply(op, x.value); }
inline Scalar apply(llvm::StringRef op, Scalar a, Scalar b) {
  return a.builder.apply(op, {a.value, b.value});
}

inline Scalar operator+(Scalar a, Scalar b) { return apply("arith.addf", a, b); }
inline Scalar operator-(Scalar a, Scalar b) { return apply("arith.subf", a, b); }
inline Scalar operator*(Scalar a, Scalar b) { return apply("arith.mulf", a, b); }
inline Scalar operator/(Scalar a, Scalar b) { return apply("arith.divf", a, b); }
inline Scalar operator+(Scalar a, float b) { return a + a.builder.constant(b); }
inline Scalar operator*(Scalar a, float b) { return a * a.builder.constant(b); }
inline Scalar operator-(Scalar a) { return apply("arith.negf", a); }

} // namespace mlxcel::dec
