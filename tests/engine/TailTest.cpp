// A prompt's last few tokens, which the decode step reads.
#include "runtime/constraint/Compiler.h"
#include "runtime/engine/RequestSettings.h"
#include "tests/engine/Rig.h"
#include "tests/support/ScopedEnvironment.h"

#include <nlohmann/json.hpp>

#include <map>

namespace mlxcel::engine {
namespace {

using testing::ElementsAre;

class Tails : public EveryState {};
INSTANTIATE_TEST_SUITE_P(, Tails,
                         testing::Values(ToyState::Paged, ToyState::Ring, ToyState::Recurrent));

/// All tail, and a piece and then a tail.
constexpr int Lengths[] = {2, ToyTailRows, ToyPrefillRows + 2, ToyPrefillRows + ToyTailRows};

TEST(PrefillPlan, HasATailFromTheFirstCutThatLeavesFewEnoughTokens) {
  const auto tailStart = [](int length, int cached = 0) {
    return PrefillPlan({Tokens(length)}, 128, true, 16).tailStart(cached);
  };
  EXPECT_THAT((std::array{tailStart(1), tailStart(16), tailStart(17)}), ElementsAre(0, 0, 16));
  EXPECT_THAT((std::array{tailStart(144), tailStart(145)}), ElementsAre(128, 144));
  EXPECT_THAT((std::array{tailStart(100, 83), tailStart(100, 84)}), ElementsAre(99, 84));

  const Prompt chat{Tokens(100), {10, 85, 95}};
  EXPECT_THAT(PrefillPlan(chat, 128, true, 16).cuts(), ElementsAre(10, 85, 99));
  EXPECT_EQ(PrefillPlan(chat, 128, true, 16).tailStart(), 85);
  EXPECT_EQ(PrefillPlan(chat, 128, true).tailStart(), 99);
}

TEST_P(Tails, AShortPromptTakesOneSubmit) {
  for (int length = 1; length <= ToyTailRows + 1; ++length) {
    Rig rig(GetParam());
    Scheduler scheduler(rig.engine, *rig.tokenizer);
    const Completion reply = scheduler.complete(requestOf(randomTokens(length, 1), 1));
    EXPECT_EQ(rig.device.programs, length <= ToyTailRows ? 1 : 2) << length;
    EXPECT_EQ(std::tuple(reply.promptTokens, reply.cachedTokens, reply.tokens.size()),
              std::tuple(length, 0, 1U));
    // All of the step counts as the prompt's time.
    EXPECT_GT(reply.promptSeconds, 0);
    EXPECT_EQ(reply.decodeSeconds, 0);
  }
}

TEST_P(Tails, SoDoTheFewTokensThatTheCacheLacks) {
  Rig rig(GetParam());
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const Tokens prompt = randomTokens(50, 1);
  const Tokens reply = scheduler.complete(requestOf(prompt, 3)).tokens;
  const Request next = traced(requestOf(prompt + reply + Tokens{4, 5, 6}, 1));
  const int before = rig.device.programs;
  expectSame(trace(scheduler, next), fresh(GetParam(), next));
  EXPECT_EQ(rig.device.programs - before, 1);
}

TEST_P(Tails, ShareAStepWithDecodeRowsAndChangeNoBit) {
  Rig rig(GetParam(), {200, 2});
  rig.device.roundsByPiece = true;
  expectTailsChangeNothing(rig.engine, *rig.tokenizer);
  EXPECT_EQ(rig.device.widestStep, 1 + ToyTailRows);
}

TEST_P(Tails, JoinAShortPieceWithTheOtherRowsAndChangeNoBit) {
  Rig rig(GetParam(), {200, 4});
  rig.device.roundsByPiece = true;
  expectJoiningChangesNothing(rig.engine, *rig.tokenizer);
  EXPECT_GE(rig.device.jointSteps, 3);
}

TEST_P(Tails, ThatJoinedAPieceLeaveItsEndToBeReused) {
  Rig rig(GetParam());
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const auto turn = [](int32_t last) {
    Request request = traced(requestOf(randomTokens(70, 1) + Tokens{last, 8, 9}, 9));
    request.prompt.boundaries = {70};
    return request;
  };
  scheduler.complete(turn(1));
  EXPECT_EQ(rig.device.jointSteps, 1);
  const Trace again = trace(scheduler, turn(2));
  EXPECT_EQ(again.completion.cachedTokens, 70);
  expectSame(again, fresh(GetParam(), turn(2)));
}

TEST_P(Tails, ThatFindTheStepFullTakeAnotherInTheSameRound) {
  Rig rig(GetParam(), {200, 8});
  rig.device.roundsByPiece = true;
  const auto request = [](int index) {
    const Tokens rest = randomTokens(index < 5 ? 0 : ToyTailRows - 1, index);
    return traced(requestOf(Tokens{31 + index} + rest, 3, seeded(index)));
  };
  std::vector<Trace> together(8);
  std::vector<int> order;
  Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
  for (int index = 0; index < 8; ++index) {
    Listener listener = together[index].listener();
    listener.onToken = [&, index, record = listener.onToken](const TokenEvent &event) {
      order.push_back(index);
      record(event);
    };
    scheduler.submit(request(index), listener);
  }
  scheduler.drain();
  EXPECT_EQ(rig.device.programs, 1 + 3 + 2);
  for (int token = 0; token < 3 * 8; ++token)
    EXPECT_EQ(order.at(token), token % 8);
  for (int index = 0; index < 8; ++index)
    expectSame(together[index], rig.cold(request(index)));
}

TEST_P(Tails, GiveTheFirstTokenItsMaskPenaltiesAndDrawAndThenLookAhead) {
  Rig rig(GetParam()), withoutTails(GetParam());
  withoutTails.plan.tailRows = 1;
  for (const int length : Lengths)
    for (int seed = 0; seed < 20; ++seed) {
      Request request = requestOf(randomTokens(length, seed), 5, seeded(seed));
      request.sampler.repetitionPenalty = 5;
      if (seed % 2)
        constrain(request, constraint::Compiler(*rig.tokenizer, ToyVocabulary),
                  {{"guided_regex", "[A-H][x-z]{9}"}}, nullptr);
      expectSame(rig.cold(traced(request)), withoutTails.cold(traced(request)));

      const int before = rig.device.stepsAhead;
      expectSame(rig.cold(request), withoutTails.cold(request));
      EXPECT_EQ(rig.device.stepsAhead - before, 3);
    }
}

TEST_P(Tails, AreReadOnceForAllChoices) {
  for (const char *deterministic : {"0", "1"})
    for (const int length : Lengths) {
      ScopedEnvironment environment;
      environment.set("MLXCEL_SDPA_DETERMINISTIC", deterministic);
      Rig rig(GetParam(), {400, 4});
      rig.device.roundsByPiece = true;
      const auto choice = [&](int seed) {
        return traced(requestOf(randomTokens(length, 1), 9, seeded(seed)));
      };
      std::vector<Trace> traces(7);
      Scheduler scheduler(rig.engine, *rig.tokenizer);
      for (int index = 0; index < 7; ++index)
        scheduler.submit(choice(index), traces[index].listener());
      scheduler.drain();
      for (int index = 0; index < 7; ++index) {
        EXPECT_EQ(traces[index].completion.cachedTokens, index ? length - 1 : 0);
        expectSame(traces[index], rig.cold(choice(index)));
      }
    }
}

TEST_P(Tails, AndPiecesOfTheSameTokensAreKeptApartWhereBitsMustBeEqual) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  const Tokens first = randomTokens(70, 1), last{1, 2, 3, 4};
  Request asTail = traced(requestOf(first + last + Tokens{5}, 3));
  Request asPiece = traced(requestOf(first + last + randomTokens(20, 2), 3));
  asTail.prompt.boundaries = {70};
  asPiece.prompt.boundaries = {70, 74};
  for (const auto &requests : {std::array{asTail, asPiece}, std::array{asPiece, asTail}}) {
    Rig rig(GetParam());
    rig.device.roundsByPiece = true;
    Scheduler scheduler(rig.engine, *rig.tokenizer);
    trace(scheduler, requests[0]);
    const Trace warm = trace(scheduler, requests[1]);
    EXPECT_EQ(warm.completion.cachedTokens, 70);
    expectSame(warm, rig.cold(requests[1]));
  }
}

TEST_P(Tails, KeepTheSnapshotOfAMessageThatEndsWithinThem) {
  Rig rig(GetParam());
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  Request request = traced(requestOf(randomTokens(70, 1) + Tokens{1, 2, 3, 4, 5}, 120));
  request.prompt.boundaries = {70, 72};
  trace(scheduler, request);
  request.prompt.tokens[72] = 40;
  const Trace warm = trace(scheduler, request);
  EXPECT_EQ(warm.completion.cachedTokens, 72);
  expectSame(warm, fresh(GetParam(), request));
}

TEST_P(Tails, AreScoredByTheStepThatGenerationTakes) {
  Rig rig(GetParam(), {200, 2});
  rig.device.roundsByPiece = true;
  const Tokens text = randomTokens(ToyTailRows, 1);
  std::vector<float> expected;
  const Sequence sequence = rig.engine.open();
  for (int position = 0; position + 1 < ToyTailRows; ++position) {
    const StepInput input{sequence, std::span(text).subspan(position, 1)};
    rig.engine.step({&input, 1});
    expected.push_back(logprobsOf(rig.engine.logits(0), text[position + 1]).logprob);
  }
  rig.engine.close(sequence);

  for (const int from : {1, 3, ToyTailRows})
    for (const int replyLength : {0, 4}) {
      Request request = traced(requestOf(text, replyLength));
      const Trace unscored = rig.cold(request);
      request.scoreFrom = from;
      Trace echoed;
      std::vector<std::vector<float>> reports;
      Listener listener = echoed.listener();
      listener.onPromptScored = [&](const std::vector<TokenLogprobs> &scores) {
        EXPECT_TRUE(echoed.logprobs.empty());
        reports.emplace_back();
        for (const TokenLogprobs &score : scores)
          reports.back().push_back(score.logprob);
      };
      Scheduler scheduler(rig.engine, *rig.tokenizer);
      scheduler.submit(requestOf({40}, 5), {}); // Its row comes first in the step.
      scheduler.submit(request, listener);
      scheduler.drain();
      EXPECT_THAT(reports, ElementsAre(std::vector(expected.begin() + from - 1, expected.end())));
      EXPECT_EQ(std::ssize(echoed.completion.tokens), replyLength);
      expectSame(echoed, unscored);
    }
}

/// Notes the positions that it is shown, and checks them against the rows of the last run.
class WatchingDrafter : public SerialDrafter, Follower {
public:
  explicit WatchingDrafter(const ToyDevice &device) : device(device) {}

  std::map<Sequence, int> shown;

  Follower *follower() override { return this; }
  Drafts guess(const DraftContext &context, int count) override {
    EXPECT_EQ(shown[context.sequence] + 1, std::ssize(context.tokens));
    return Drafts(context.tokens.size() % 2 ? count : 0, 5);
  }

private:
  void followPiece(const DraftContext &context, int rows) override {
    EXPECT_EQ((shown[context.sequence] += rows) + 1, std::ssize(context.tokens));
  }
  bool hasRoom(int) const override { return true; }
  void makeRoom() override {}
  void keepStep(Executor &, int, int rows) override { EXPECT_EQ(rows, device.submitted.size()); }
  void followRows(const DraftContext &context, std::span<const int> rows) override {
    EXPECT_EQ(shown[context.sequence] + rows.size() + 1, context.tokens.size());
    for (const int index : rows) {
      const Row &row = device.submitted.at(index);
      EXPECT_EQ(std::pair(row.slot, row.position),
                std::pair(context.sequence, shown[context.sequence]++));
    }
  }
  void catchUp(Sequence) override {}
  void forget(Sequence) override {}

  const ToyDevice &device;
};

TEST_P(Tails, AreShownToTheDrafterWhereverTheyLieInTheStep) {
  for (const int length : Lengths) {
    Rig rig(GetParam());
    rig.device.isAsynchronous = false; // So that each step's rows come from the host.
    WatchingDrafter drafter(rig.device);
    Scheduler(rig.engine, *rig.tokenizer, {.drafter = &drafter, .adaptiveDrafts = false})
        .complete(requestOf(randomTokens(length, 1), 4));
    EXPECT_EQ(drafter.shown[0], length + 3);
  }

  Rig rig(GetParam(), {200, 3});
  WatchingDrafter drafter(rig.device);
  Scheduler scheduler(rig.engine, *rig.tokenizer, {.drafter = &drafter});
  for (const Tokens &prompt : {Tokens{1}, Tokens{2, 3, 4}, Tokens{5, 6, 7, 8}})
    scheduler.submit(requestOf(prompt, 1), {});
  scheduler.drain();
  EXPECT_EQ(rig.device.programs, 1);
  EXPECT_EQ(drafter.shown, (std::map<Sequence, int>{{0, 1}, {1, 3}, {2, 4}}));
}

TEST_P(Tails, ChangeNothingUnderDrafts) {
  Rig rig(GetParam());
  rig.device.roundsByPiece = true;
  for (const int length : Lengths)
    expectDraftsChangeNothing(rig.engine, *rig.tokenizer,
                              requestOf(randomTokens(length, 1), 100, seeded(1)));
}

TEST_P(Tails, WaitForPages) {
  // Each tail begins a page, and the pool holds only two of the prompts.
  Rig rig(GetParam(), {256, 4, 5}, {});
  rig.device.roundsByPiece = true;
  const auto request = [](int index) {
    Request request = traced(requestOf(Tokens{31 + index} + randomTokens(68, index), 150));
    request.prompt.boundaries = {64};
    return request;
  };
  std::vector<Trace> traces(4);
  Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
  for (int index = 0; index < 4; ++index)
    scheduler.submit(request(index), traces[index].listener());
  scheduler.drain();
  EXPECT_EQ(rig.device.prefilledRows, 4 * 64);
  EXPECT_GT(rig.engine.pagePool().use().copiedOut, 0U);
  for (int index = 0; index < 4; ++index)
    expectSame(traces[index], rig.cold(request(index)));
}

TEST_P(Tails, OfACancelledRequestAreReadByTheOneThatWaitedForThem) {
  Rig rig(GetParam(), {200, 2});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  // The round has tokens for this prompt and the other's piece, but not for the tail as well.
  scheduler.submit(requestOf(Tokens(ToyTailRows + 1, 40), 1), {});
  const Request request = traced(requestOf(randomTokens(ToyPrefillRows + ToyTailRows, 1), 5));
  Trace cancelled, follower;
  Listener listener = cancelled.listener();
  listener.isCancelled = [&] { return rig.device.programs > 0; };
  scheduler.submit(request, listener);
  scheduler.submit(request, follower.listener());
  scheduler.drain();
  EXPECT_EQ(cancelled.completion.reason, FinishReason::Cancelled);
  EXPECT_TRUE(cancelled.completion.tokens.empty());
  EXPECT_EQ(follower.completion.cachedTokens, ToyPrefillRows);
  expectSame(follower, fresh(GetParam(), request));
}

} // namespace
} // namespace mlxcel::engine
