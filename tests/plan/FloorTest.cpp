#include "runtime/plan/Floor.h"

#include <gtest/gtest.h>

namespace mlxcel {
namespace {

/// A byte, 10 float products or 20 integer ones take a microsecond.
Floor floorOfOne(const Kernel &kernel, StepRows rows, const Launch &launch = {}) {
  return floorOf({.kernels = {kernel}}, launch, rows, {1e6, 1e7, 2e7});
}

TEST(Floor, WeightsAreReadOnceUntilArithmeticTakesLonger) {
  const Kernel product{.bytes = 100, .work = {.floatProducts = 10, .integerProducts = 200}};
  const Launch launch{.operands = {{}, {.rowBytes = 1}, {.rowBytes = 2}}};
  EXPECT_DOUBLE_EQ(floorOfOne(product, {}, launch).time, 103);
  const Floor piece = floorOfOne(product, {.rowsEach = 50}, launch);
  EXPECT_DOUBLE_EQ(piece.memoryTime, 250);
  EXPECT_DOUBLE_EQ(piece.time, 550);
}

TEST(Floor, RowsShareTheExpertsThatTheyChoose) {
  const Kernel experts{.bytes = 100, .work = {.expertBytes = 100, .expertShare = 0.25}};
  EXPECT_DOUBLE_EQ(floorOfOne(experts, {}).bytes, 100);
  EXPECT_DOUBLE_EQ(floorOfOne(experts, {.sequences = 2}).bytes, 175);
  EXPECT_DOUBLE_EQ(floorOfOne(experts, {.rowsEach = 1000}).bytes, 400);
}

TEST(Floor, EachSequenceHasItsStateAndEachRowSeesItsWindow) {
  const Kernel attention{.bytes = 1010,
                         .bytesPerPosition = 10,
                         .window = 4,
                         .work = {.rowBytes = 10, .sequenceBytes = 1000, .productsPerPosition = 1}};
  EXPECT_DOUBLE_EQ(floorOfOne(attention, {.sequences = 2, .position = 9}).bytes, 2 * 1040);
  const Floor piece = floorOfOne(attention, {.rowsEach = 4, .position = 1});
  EXPECT_DOUBLE_EQ(piece.bytes, 1000 + 10 + 4 * 10);
  EXPECT_DOUBLE_EQ(piece.products, 2 + 3 + 4 + 4);
}

TEST(Floor, APeakThatIsUnknownSetsNoFloor) {
  const Plan plan{.kernels = {{.bytes = 5, .work = {.floatProducts = 1000}}}};
  EXPECT_DOUBLE_EQ(floorOf(plan, {}, {}, {.bytes = 1e6}).time, 5);
}

} // namespace
} // namespace mlxcel
