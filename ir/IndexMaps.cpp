#include "ir/IndexMaps.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace mlxcel::dec {

int64_t evaluate(AffineExpr map, int64_t column) {
  if (auto constant = dyn_cast<AffineConstantExpr>(map))
    return constant.getValue();
  auto binary = dyn_cast<AffineBinaryOpExpr>(map);
  if (!binary)
    return column;
  const int64_t left = evaluate(binary.getLHS(), column), right = evaluate(binary.getRHS(), column);
  switch (map.getKind()) {
  case AffineExprKind::Add:
    return left + right;
  case AffineExprKind::Mul:
    return left * right;
  case AffineExprKind::Mod:
    return llvm::mod(left, right);
  default:
    return llvm::divideFloorSigned(left, right);
  }
}

AffineExpr simplify(AffineExpr map, int64_t width) {
  if (isa<AffineDimExpr, AffineConstantExpr>(map))
    return map;
  const int64_t first = evaluate(map, 0), stride = width > 1 ? evaluate(map, 1) - first : 1;
  for (int64_t column = 2; column < width; ++column)
    if (evaluate(map, column) != first + stride * column)
      return map;
  return getAffineDimExpr(0, map.getContext()) * stride + first;
}

AffineExpr compose(AffineExpr outer, AffineExpr inner, int64_t width) {
  if (isa<AffineDimExpr>(outer) || isa<AffineDimExpr>(inner))
    return outer.replaceDims({inner});
  return simplify(outer.replaceDims({inner}), width);
}

bool keepsRuns(AffineExpr map, int64_t width, int64_t span) {
  if (width % span)
    return false;
  for (int64_t start = 0; start < width && !isa<AffineDimExpr>(map); start += span) {
    const int64_t run = evaluate(map, start) / span;
    for (int64_t column = start + 1; column < start + span; ++column)
      if (evaluate(map, column) / span != run)
        return false;
  }
  return true;
}

AffineExpr wholeRuns(AffineExpr map, int64_t width, int64_t span) {
  const AffineExpr column = getAffineDimExpr(0, map.getContext());
  return map == column ? map : simplify(map.floorDiv(span) * span + column % span, width);
}

} // namespace mlxcel::dec
