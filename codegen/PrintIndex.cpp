#include "codegen/PrintIndex.h"

#include "kernels/common/Hook.h"

#include <fmt/core.h>

#include <numeric>
#include <optional>

using namespace mlir;

namespace mlxcel {
namespace {

std::string print(AffineExpr index, const std::string &column) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return std::to_string(constant.getValue());
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return column;
  const std::string left = print(binary.getLHS(), column), right = print(binary.getRHS(), column);
  // Sums stay signed, so that loops vectorise; unsigned quotients are shifts and masks.
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return fmt::format("({} + {})", left, right);
  case AffineExprKind::Mul:
    return fmt::format("{} * {}", left, right);
  case AffineExprKind::Mod:
    return fmt::format("int(u32({}) % {})", left, right);
  default:
    return fmt::format("int(u32({}) / {})", left, right);
  }
}

/// Over each aligned run of columns, an index starts at a multiple of `divisor` and grows by
/// `slope`.
struct Line {
  int64_t slope, divisor;
};

std::optional<Line> lineOf(AffineExpr index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return Line{0, constant.getValue()};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return Line{1, kernels::ColumnRun};
  const std::optional<Line> left = lineOf(binary.getLHS()), right = lineOf(binary.getRHS());
  if (!left || !right)
    return std::nullopt;
  const int64_t common = std::gcd(left->divisor, right->divisor);
  if (index.getKind() == AffineExprKind::Add)
    return Line{left->slope + right->slope, common};
  // The right side of the rest is a constant, and so its own divisor.
  if (index.getKind() == AffineExprKind::Mul)
    return Line{left->slope * right->divisor, left->divisor * right->divisor};
  if (left->slope != 0 && (left->slope != 1 || common % kernels::ColumnRun != 0))
    return std::nullopt;
  return index.getKind() == AffineExprKind::Mod ? Line{left->slope, common} : Line{0, 1};
}

bool divides(AffineExpr index) {
  bool found = false;
  index.walk([&](AffineExpr part) {
    found |= part.getKind() == AffineExprKind::Mod || part.getKind() == AffineExprKind::FloorDiv;
  });
  return found;
}

} // namespace

std::string printIndex(AffineMap columns) {
  const AffineExpr index = columns.getResult(0);
  const std::optional<Line> line = lineOf(index);
  if (!line || !divides(index))
    return print(index, "column");
  // No C++ compiler sees that a quotient holds still across a vector, and each would gather.
  const std::string start = print(index, "(column - lane)");
  return line->slope ? fmt::format("({} + lane * {})", start, line->slope) : start;
}

std::optional<QuadIndex> printQuadIndex(AffineMap columns) {
  const AffineExpr index = columns.getResult(0);
  if (const std::optional<Line> line = lineOf(index);
      line && line->slope == 1 && line->divisor % 4 == 0)
    return QuadIndex{print(index, "(column - lane)"), "lane"};
  for (int lane = 0; lane < 4 && !index.isSymbolicOrConstant(); ++lane)
    if (const AffineExpr start = index - lane; start.getLargestKnownDivisor() % 4 == 0)
      return QuadIndex{printIndex(AffineMap::get(1, 0, start)), std::to_string(lane)};
  return std::nullopt;
}

} // namespace mlxcel
