#include "runtime/engine/drafting/DraftPolicy.h"
#include "runtime/engine/drafting/ModelDrafter.h"
#include "runtime/engine/drafting/PromptLookup.h"
#include "tests/engine/Rig.h"

#include <bit>

namespace mlxcel::engine {
namespace {

TEST_P(EveryState, DraftsChangeNothing) {
  Rig rig(GetParam());
  for (const Sampler &sampler : {Sampler(), seeded(3)})
    expectDraftsChangeNothing(rig.engine, *rig.tokenizer,
                              requestOf(randomTokens(20, 1), 300, sampler));
}

TEST_P(EveryState, EverySequenceOfABatchDrafts) {
  for (const int slots : {2, 3, 4}) {
    Rig rig(GetParam(), {640, slots});
    expectDraftedBatchesChangeNothing(rig.engine, *rig.tokenizer);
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
  for (const Sampler &sampler : {Sampler(), Sampler{.temperature = 0.02F}}) {
    const Request request = requestOf(randomTokens(130, 1), 100, sampler);
    const Tokens expected = rig.cold(request).completion.tokens;
    Scheduler scheduler(rig.engine, *rig.tokenizer, {.drafter = &drafter, .adaptiveDrafts = false});
    const Completion reply = scheduler.complete(request);
    EXPECT_EQ(reply.tokens, expected);
    EXPECT_GT(reply.draftsAccepted, 60);
    EXPECT_EQ(reply.draftsAccepted == reply.draftsProposed, sampler.temperature == 0);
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

using Share = DraftPolicy::Share;

/// Runs the policy on a simulated clock, with a sequence for each acceptance. `costOf` gives a
/// round's plain steps by its drafts. Gives the speed over plain decode's.
double simulate(DraftPolicy &policy, int tokensEach, const std::vector<double> &acceptances,
                const std::function<double(int)> &costOf) {
  std::mt19937 random(1);
  const int batch = int(acceptances.size());
  double seconds = 0;
  int made = 0;
  while (made < batch * tokensEach) {
    std::vector<Share> shares(batch, {.most = 7});
    for (int index = 0; index < batch; ++index)
      shares[index].sequence = index;
    policy.choose(shares);
    int drafts = 0;
    for (Share &share : shares) {
      while (share.accepted < share.drafts &&
             double(random() % 1000) < acceptances[share.sequence] * 1000)
        ++share.accepted;
      drafts += share.drafts;
      made += 1 + share.accepted;
    }
    EXPECT_LE(batch + drafts, kernels::MaxStepRows);
    const double cost = costOf(drafts);
    const double measured = cost * (random() % 20 ? 1 + double(random() % 50) / 1000 : 3);
    drafts ? policy.recordRound(shares, measured) : policy.recordPlainStep(batch, measured);
    seconds += cost;
  }
  return made / seconds / batch;
}

double simulate(DraftPolicy &policy, int tokens, double acceptance, double rowCost) {
  return simulate(policy, tokens, {acceptance}, [&](int drafts) { return 1 + rowCost * drafts; });
}

/// As on a GPU, where a step is padded to a power of two, and 16 rows cost twice what one does.
auto paddedCost(int batch) {
  const auto time = [](unsigned rows) { return 14.0 + std::bit_ceil(rows); };
  return [=](int drafts) { return time(batch + drafts) / time(batch); };
}

TEST(DraftPolicy, ComesCloseToTheBestFixedLength) {
  for (const double rowCost : {0.03, 0.1, 0.25, 0.6})
    for (const double acceptance : {0.0, 0.2, 0.5, 0.8, 1.0}) {
      double best = 1, tokens = 1;
      for (int drafts = 1; drafts <= 7; ++drafts) {
        tokens = 1 + acceptance * tokens;
        best = std::max(best, tokens / (1 + rowCost * drafts));
      }
      DraftPolicy policy(kernels::MaxStepRows, true);
      const double speed = simulate(policy, 2000, acceptance, rowCost);
      EXPECT_GT(speed, std::max(0.98, 0.88 * best)) << rowCost << " " << acceptance;
    }
}

TEST(DraftPolicy, LosesLittleToAWrongDrafterAndTriesAgainLater) {
  DraftPolicy policy(kernels::MaxStepRows, true);
  EXPECT_GT(simulate(policy, 128, 0, 0.3), 0.95);
  EXPECT_GT(simulate(policy, 2000, 0, 0.3), 0.99);
  simulate(policy, 300, 1, 0.3);
  EXPECT_GT(simulate(policy, 300, 1, 0.3), 2.3);
}

TEST(DraftPolicy, GivesABatchsRowsToTheSequencesThatUseThem) {
  DraftPolicy policy(kernels::MaxStepRows, true);
  // At best the first has 4 drafts in a step of 8 rows: twice the tokens, in 22 / 18 of the time.
  EXPECT_GT(simulate(policy, 2000, {1, 0, 0, 0}, paddedCost(4)), 0.9 * 2 * 18 / 22);
}

TEST(DraftPolicy, ComesCloseToTheBestEvenShares) {
  for (const int batch : {2, 4, 7, 16, 31})
    for (const double acceptance : {0.3, 0.7, 0.9}) {
      double best = 1, tokens = 1;
      for (int drafts = 1; drafts <= 7 && batch * (1 + drafts) <= kernels::MaxStepRows; ++drafts) {
        tokens = 1 + acceptance * tokens;
        best = std::max(best, tokens / paddedCost(batch)(batch * drafts));
      }
      DraftPolicy policy(kernels::MaxStepRows, true);
      EXPECT_GT(simulate(policy, 2000, std::vector(batch, acceptance), paddedCost(batch)),
                std::max(0.98, 0.88 * best))
          << batch << " " << acceptance;
    }
}

TEST(DraftPolicy, LosesUnderThreePerCentToAWrongDrafterAtAnyBatchSize) {
  for (int batch = 1; batch < kernels::MaxStepRows; ++batch) {
    DraftPolicy policy(kernels::MaxStepRows, true);
    EXPECT_GT(simulate(policy, 256, std::vector(batch, 0.0), paddedCost(batch)), 0.97) << batch;
  }
}

} // namespace
} // namespace mlxcel::engine
