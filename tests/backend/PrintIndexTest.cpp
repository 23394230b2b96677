// A vector load that is not aligned faults on a GPU, and on nothing that CI has.
#include "codegen/PrintIndex.h"

#include "mlir/IR/MLIRContext.h"

#include <gtest/gtest.h>

using namespace mlxcel;

namespace {

TEST(QuadIndex, IsGivenOnlyWhereItsStartIsAligned) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const mlir::AffineExpr column = mlir::getAffineDimExpr(0, &context);
  const auto laneOf = [](mlir::AffineExpr index) {
    return printQuadIndex(mlir::AffineMap::get(1, 0, index)).value_or(QuadIndex{"", "none"}).lane;
  };
  EXPECT_EQ(laneOf(column + 8), "lane");
  EXPECT_EQ(laneOf(column * 4 + 7), "3");
  EXPECT_EQ(laneOf(column + 2), "none");
  EXPECT_EQ(laneOf(column * 3 + 4), "none");
  EXPECT_EQ(laneOf((column % 64 * 4).floorDiv(8)), "none");
}

} // namespace
