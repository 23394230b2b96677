// Sharing pages, and running out of them.
#include "runtime/engine/drafting/PromptLookup.h"
#include "tests/engine/Rig.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel::engine {
namespace {

using testing::HasSubstr;

TEST_P(EveryState, ConversationsHoldAndPrefillTheirSystemMessageOnce) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  for (const int pages : {0, 40}) {
    Rig rig(GetParam(), {2176, 8, pages});
    rig.device.roundsByPiece = true;
    const int held = expectSystemMessageIsShared(rig.engine, *rig.tokenizer, 32, 2000, 100);
    EXPECT_LE(held, pages ? pages : 31 + 8 * 3);
    // Each once alone, and then the system message once for all.
    EXPECT_EQ(rig.device.promptRows(), 32 * 2021 + 2000 + 32 * 21);
    EXPECT_EQ(rig.engine.pagePool().use().held, 0);
  }
}

TEST_P(EveryState, ChoicesShareOnePrefill) {
  for (const int length : {2, 20, 64, 65, 300}) {
    Rig rig(GetParam(), {400, 4});
    Scheduler scheduler(rig.engine, *rig.tokenizer);
    const auto choice = [&](int seed) {
      return traced(requestOf(randomTokens(length, 1), 70, seeded(seed)));
    };
    std::vector<Trace> traces(7);
    for (int index = 0; index < 7; ++index)
      scheduler.submit(choice(index), traces[index].listener());
    scheduler.drain();
    EXPECT_EQ(rig.device.promptRows(), length - 1);
    for (int index = 0; index < 7; ++index)
      expectSame(traces[index], fresh(GetParam(), choice(index)));
  }
}

TEST_P(EveryState, RawPromptsWithOneBeginningShareItsPieces) {
  Rig rig(GetParam(), {1000, 4});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  for (int index = 0; index < 4; ++index)
    scheduler.submit(requestOf(randomTokens(500, 1) + Tokens(300, index + 31), 3), {});
  scheduler.drain();
  EXPECT_EQ(rig.device.prefilledRows, 4 * 799 - 3 * (GetParam() == ToyState::Paged ? 500 : 480));
}

TEST_P(EveryState, ASequenceThatRunsOutOfPagesIsResumedAndNotPrefilledAgain) {
  for (const bool withDrafts : {false, true}) {
    // No cache in host memory, and each of the four fills the pool in the end.
    Rig rig(GetParam(), {640, 4, 11}, {});
    PromptLookup lookup;
    Scheduler scheduler(rig.engine, *rig.tokenizer, {.drafter = withDrafts ? &lookup : nullptr});
    const auto request = [](int index) {
      return requestOf(Tokens{index + 31} + randomTokens(100, index), 1000, seeded(index));
    };
    std::vector<Trace> traces(6);
    for (int index = 0; index < 6; ++index)
      scheduler.submit(request(index), traces[index].listener());
    scheduler.drain();
    for (int index = 0; index < 6; ++index)
      expectSame(traces[index], Rig(GetParam(), {640, 1}).cold(request(index)));
    // Each prompt's last 4 rows are a piece or a tail.
    EXPECT_EQ(rig.device.prefilledRows, 6 * (rig.plan.tailRows > 4 ? ToyPrefillRows : 100));
    EXPECT_GE(rig.device.widestStep, 4);
    EXPECT_GT(rig.engine.pagePool().use().copiedOut, 0U);
  }
}

TEST(Pages, TakeMemoryByTheTokensInUse) {
  Rig rig(ToyState::Paged, {100'000, 8}, {.idleBytes = 20 * ToyPageBytes});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  EXPECT_EQ(scheduler.load().pages.committed, 16);
  // 200 pages of text, never more than 10 at once. The pool grows by 16.
  for (int index = 0; index < 20; ++index)
    scheduler.complete(requestOf(Tokens{index + 31} + randomTokens(600, index), 5));
  EXPECT_EQ(scheduler.load().pages.committed, 32);
  scheduler.complete(requestOf(randomTokens(6400, 99), 1));
  EXPECT_THAT(scheduler.load().pages.committed, testing::AllOf(testing::Gt(100), testing::Le(150)));
}

TEST(Pages, ThatTheDeviceRefusesEndOnlyTheRequestThatNeedsThem) {
  Rig rig(ToyState::Paged, {4000, 2});
  rig.device.mostCommitted = 20 * ToyPageBytes;
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const Request small = requestOf(randomTokens(1100, 2), 50);
  Trace tooLong, fitting;
  scheduler.submit(requestOf(randomTokens(1200, 1), 500), tooLong.listener());
  scheduler.submit(small, fitting.listener());
  scheduler.drain();
  EXPECT_THAT(tooLong.completion.error,
              HasSubstr("no memory left for the KV cache after 1279 tokens"));
  expectSame(fitting, fresh(ToyState::Paged, small));
}

} // namespace
} // namespace mlxcel::engine
