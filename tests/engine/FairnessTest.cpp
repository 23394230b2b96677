#include "tests/engine/Rig.h"

namespace mlxcel::engine {
namespace {

TEST(Scheduler, ShortPromptsCannotStarveALongOne) {
  constexpr int Slots = 4, Long = 1900;
  for (const int length : {2, ToyTailRows, 30, 90, 200}) {
    Rig rig(ToyState::Paged, {2000, Slots});
    Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
    int rowsWhenDone = 0, passed = 0;
    scheduler.submit(requestOf(randomTokens(Long, 1), 1),
                     {.onFinish = [&](auto &) { rowsWhenDone = rig.device.promptRows(); }});
    const std::function<void(const Completion &)> another = [&](const Completion &) {
      if (!rowsWhenDone && rig.device.promptRows() < 20 * Long)
        scheduler.submit(requestOf(randomTokens(length, ++passed), 1), {.onFinish = another});
    };
    for (int waiting = 0; waiting < 2 * Slots; ++waiting)
      another({});
    scheduler.drain();
    // Each slot has had about an equal share of the tokens.
    EXPECT_LE(rowsWhenDone, Slots * (Long + ToyPrefillRows)) << length;
    EXPECT_GT(passed, 2 * Slots + 10) << length;
  }
}

TEST(Scheduler, ARoundHasOneBudgetOfTokens) {
  Rig rig(ToyState::Paged, {2000, 8});
  Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
  int before = 0, mostBetweenTokens = 0;
  scheduler.submit(requestOf({1}, 40), {.onToken = [&](auto &) {
                     mostBetweenTokens = std::max(
                         mostBetweenTokens, rig.device.prefilledRows -
                                                std::exchange(before, rig.device.prefilledRows));
                   }});
  for (int index = 0; index < 20; ++index)
    scheduler.submit(requestOf(randomTokens(26, index), 1), {});
  scheduler.drain();
  EXPECT_EQ(mostBetweenTokens, 4 * 25);
}

TEST(Scheduler, AGroupOfRequestsTakesItsTurnLikeOne) {
  Rig rig(ToyState::Paged, {2000, 4});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  int ended = 0, endedBefore = -1;
  Request choice = requestOf({1, 2, 3}, 20);
  choice.group = 1;
  for (int index = 0; index < 100; ++index)
    scheduler.submit(choice, {.onFinish = [&](auto &) {
                       if (++ended == 10)
                         scheduler.submit(requestOf({4, 5}, 1),
                                          {.onFinish = [&](auto &) { endedBefore = ended; }});
                     }});
  scheduler.drain();
  EXPECT_THAT(endedBefore, testing::AllOf(testing::Ge(10), testing::Le(10 + 4)));
}

/// The scheduler's thread may run while a request's choices are still being submitted.
TEST(Scheduler, AGroupLeavesTheLastSlotThoughItsRestIsYetToArrive) {
  constexpr int Slots = 16;
  for (const bool hasRest : {false, true}) {
    Rig rig(ToyState::Paged, {200, Slots});
    rig.plan.programs.push_back({.rows = Slots});
    Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
    Request choice = requestOf({1}, 20);
    choice.group = 1;
    for (int index = 0; index < Slots; ++index) {
      choice.isFollowed = hasRest || index + 1 < Slots;
      scheduler.submit(choice, {});
    }
    scheduler.drain();
    EXPECT_EQ(rig.device.widestStep, Slots - hasRest);
  }
}

} // namespace
} // namespace mlxcel::engine
