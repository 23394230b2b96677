#include "runtime/engine/drafting/HeadChoice.h"
#include "runtime/engine/drafting/ModelDrafter.h"
#include "runtime/engine/drafting/PromptLookup.h"
#include "tests/engine/Rig.h"
#include "tests/support/ExpectError.h"

namespace mlxcel::engine {
namespace {

TEST_P(EveryState, DraftsChangeNothing) {
  Rig rig(GetParam());
  for (const Sampler &sampler : {Sampler(), seeded(3)})
    expectDraftsChangeNothing(rig.engine, *rig.tokenizer,
                              requestOf(randomTokens(20, 1), 300, sampler));
}

TEST_P(EveryState, TreesChangeNothingOrAreRefused) {
  Rig rig(GetParam());
  if (GetParam() == ToyState::Contiguous) {
    const std::vector tokens{1, 2, 3}, parents{-1, 0, 0};
    const StepInput input{.sequence = rig.engine.open(), .tokens = tokens, .parents = parents};
    EXPECT_ERROR(rig.engine.step({&input, 1}), "only as a chain");
    return;
  }
  for (int drafts = 2; drafts <= 7; ++drafts)
    for (const Sampler &sampler : {Sampler(), seeded(drafts)})
      expectTreesChangeNothing(rig.engine, *rig.tokenizer,
                               requestOf(randomTokens(55, 1), 0, sampler), drafts);
}

TEST_P(EveryState, EverySequenceOfABatchDrafts) {
  for (const int slots : {2, 3, 4}) {
    Rig rig(GetParam(), {640, slots});
    expectDraftedBatchesChangeNothing(rig.engine, *rig.tokenizer);
    if (rig.engine.takesTrees())
      expectBatchesOfTreesChangeNothing(rig.engine, *rig.tokenizer);
  }
}

TEST_P(EveryState, DraftsAndLookaheadTakeTurnsUpToTheEndOfTheContext) {
  Rig rig(GetParam(), {640, 1});
  // Few enough tokens for the text to repeat itself now and then.
  const Request request =
      requestOf({1}, 1000, {.logitBias = {{1, 9}, {2, 9}, {3, 9}, {4, 9}, {5, 9}}});
  const Trace plain = rig.cold(request);
  for (const bool adaptive : {false, true}) {
    PromptLookup lookup;
    Scheduler scheduler(rig.engine, *rig.tokenizer,
                        {.drafter = &lookup, .adaptiveDrafts = adaptive});
    const Trace drafted = trace(scheduler, request);
    expectSame(drafted, plain);
    EXPECT_GT(drafted.completion.draftsProposed, 0);
  }
}

TEST_P(EveryState, AStopInsideAnAcceptedBlockEndsThere) {
  Rig rig(GetParam());
  const Request request = requestOf({1, 2}, 8);
  const Tokens all = rig.cold(request).completion.tokens;
  Request eos = request, stop = request, limit = request;
  eos.ignoreEos = false;
  stop.stops = {lettersOf(all).substr(2, 1)};
  limit.maxTokens = 3;
  rig.tokenizer = letterTokenizer(all[2]);

  for (const Request &each : {eos, stop, limit}) {
    ScriptedDrafter drafter({request.prompt.tokens + all}, {7});
    Scheduler scheduler(rig.engine, *rig.tokenizer, {.drafter = &drafter, .adaptiveDrafts = false});
    const Completion reply = scheduler.complete(each);
    EXPECT_EQ(reply.tokens, Tokens(all.begin(), all.begin() + 3));
    EXPECT_EQ(reply.text, lettersOf(all).substr(0, each.maxTokens == 3 ? 3 : 2));

    // The cache holds nothing of what came after.
    const Request next = traced(requestOf(request.prompt.tokens + all, 1));
    const Trace warm = trace(scheduler, next);
    EXPECT_EQ(warm.completion.cachedTokens, 4);
    expectSame(warm, fresh(GetParam(), next));
  }
}

TEST_P(EveryState, AModelDraftsForItselfWithoutAMiss) {
  Rig rig(GetParam());
  ToyDevice device;
  ModelDrafter drafter(std::make_unique<Engine>(device, rig.plan, std::span<const Checkpoint *>(),
                                                Capacity{2000, 1}));
  for (const Sampler &sampler : {Sampler(), seeded(1)}) {
    const Request request = requestOf(randomTokens(130, 1), 100, sampler);
    const Tokens expected = rig.cold(request).completion.tokens;
    Scheduler scheduler(rig.engine, *rig.tokenizer,
                        {.drafter = &drafter, .adaptiveDrafts = false, .draftTrees = false});
    const Completion reply = scheduler.complete(request);
    EXPECT_EQ(reply.tokens, expected);
    EXPECT_GT(reply.draftsAccepted, 60);
    EXPECT_EQ(reply.draftsAccepted, reply.draftsProposed);
  }
}

TEST(PromptLookup, GuessesWhatFollowedTheLongestMatch) {
  PromptLookup lookup;
  const auto guess = [&](const Tokens &text) {
    return std::pair(lookup.outlook({0, text}), lookup.guess({0, text}, 3));
  };
  EXPECT_EQ(guess({1, 2, 3, 1}), std::pair(Outlook::None, Tokens{}));
  EXPECT_EQ(guess({1, 2, 3, 1, 2, 4, 5, 1, 2}), std::pair(Outlook::Weak, Tokens{4, 5, 1}));
  EXPECT_EQ(guess({1, 2, 3, 4, 5, 6, 3, 4, 7, 1, 2, 3, 4}),
            std::pair(Outlook::Strong, Tokens{5, 6, 3}));
  EXPECT_EQ(guess({8, 9, 8, 9}), std::pair(Outlook::Weak, Tokens{8, 9, 8}));
}

TEST(HeadChoice, TakesTheWholeHeadOnlyWhileTheCutOneLosesRightDrafts) {
  constexpr int Cut = 1000;
  int32_t unseen = Cut;
  /// Every `period`th token is new and beyond the cut. Gives the last choice.
  const auto run = [&](HeadChoice &head, int period, bool guessesWell) {
    Tokens text = {1};
    bool isCut = false;
    for (int step = 1; step <= 300; ++step) {
      const DraftRequest request{{0, text}};
      isCut = head.takesCut({&request, 1});
      const bool isNew = step % period == 0;
      // Its other tokens are beyond the cut too, but soon known from the text.
      const int32_t next = isNew ? ++unseen : 2 * Cut * Cut + step % 3;
      head.noteGuess(request.context, guessesWell && !(isCut && isNew) ? next : 0);
      text.push_back(next);
    }
    return isCut;
  };
  HeadChoice head(Cut);
  EXPECT_TRUE(run(head, 30, true));
  EXPECT_FALSE(run(head, 2, true));
  EXPECT_TRUE(run(head, 2, false));
  EXPECT_FALSE(run(head, 2, true));
}

} // namespace
} // namespace mlxcel::engine
