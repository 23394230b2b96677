#include "runtime/server/pool/Room.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace mlxcel::server {
namespace {

using testing::ElementsAre;

TEST(Room, TheEarliestModelsGoUnlessALaterOneMakesThatNeedless) {
  const std::vector<uint64_t> claims = {1, 10, 4};
  EXPECT_THAT(chooseToUnload(claims, 1), ElementsAre(true, false, false));
  EXPECT_THAT(chooseToUnload(claims, 9), ElementsAre(false, true, false));
  EXPECT_THAT(chooseToUnload(claims, 11), ElementsAre(true, true, false));
  EXPECT_THAT(chooseToUnload(claims, 99), ElementsAre(true, true, true));
}

TEST(Room, EnoughIsFreedAndNoModelGoesInVain) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<uint64_t> claims(1 + random() % 6);
    std::ranges::generate(claims, [&] { return 1 + random() % 20; });
    const uint64_t missing = 1 + random() % std::reduce(claims.begin(), claims.end());
    const std::vector<bool> goes = chooseToUnload(claims, missing);
    const uint64_t freed = std::inner_product(claims.begin(), claims.end(), goes.begin(), 0UL);
    ASSERT_GE(freed, missing);
    for (size_t index = 0; index < claims.size(); ++index)
      ASSERT_TRUE(!goes[index] || freed - claims[index] < missing);
  }
}

TEST(Room, AClaimHoldsTheWholeContextAndNoBudgetExceedsIt) {
  const auto required = [](Capacity of) { return 4'000'000 + 1000UL * of.pages; };
  const state::MemoryWishes wishes{.context = 64'000, .mayCutContext = true, .slots = 4};
  state::MemoryOffer offer{.requiredBytes = required};
  offer.deviceBytes = bytesToClaim(wishes, offer);
  const state::Budget budget = state::divideMemory(Plan(), wishes, offer);
  EXPECT_EQ(budget.capacity.context, wishes.context);
  EXPECT_GT(budget.capacity.pages, 2 * state::pagesFor(wishes.context));
  EXPECT_LE(required(budget.capacity), offer.deviceBytes);
}

} // namespace
} // namespace mlxcel::server
