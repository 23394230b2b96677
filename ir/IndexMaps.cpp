#include "ir/IndexMaps.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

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

/// A term for each change of value. No term may be negative, so the sum wraps round instead.
static AffineExpr fitSteps(ArrayRef<int64_t> table, AffineExpr column) {
  constexpr int64_t MostSteps = 256;
  const int64_t size = std::ssize(table), wrap = *llvm::max_element(table) + 1;
  if (size > MostSteps)
    return {};
  AffineExpr sum = getAffineConstantExpr(table.front(), column.getContext());
  for (int64_t at = 1; at < size; ++at)
    sum = sum + (column + (size - at)).floorDiv(size) * llvm::mod(table[at] - table[at - 1], wrap);
  return sum % wrap;
}

/// As runs of one length and one stride, whose starts are a shorter table.
static AffineExpr fitRuns(ArrayRef<int64_t> table, AffineExpr column) {
  const int64_t size = std::ssize(table), stride = size > 1 ? table[1] - table[0] : 0;
  int64_t run = size;
  for (int64_t at = 2; at < size; ++at)
    if (table[at] - table[at - 1] != stride)
      run = std::gcd(run, at);
  if (stride < 0 || (run == 1 && size > 1))
    return fitSteps(table, column);
  if (run == size)
    return column * stride + table.front();
  SmallVector<int64_t> starts;
  for (int64_t at = 0; at < size; at += run)
    starts.push_back(table[at]);
  const AffineExpr start = fitRuns(starts, column.floorDiv(run));
  return start ? start + column % run * stride : start;
}

AffineExpr fit(ArrayRef<int64_t> table, AffineExpr likely) {
  const int64_t offset = table.front() - evaluate(likely, 0);
  if (offset >= 0 && llvm::all_of(llvm::seq(std::ssize(table)), [&](int64_t column) {
        return evaluate(likely, column) + offset == table[column];
      }))
    return simplify(likely + offset, std::ssize(table));
  return fitRuns(table, getAffineDimExpr(0, likely.getContext()));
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
