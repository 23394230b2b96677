#include "tests/engine/Rig.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel::engine {
namespace {

using testing::HasSubstr;

TEST_P(EveryState, ALaterTurnComputesOnlyTheLastReplyAndTheNewMessage) {
  for (const int slots : {1, 3}) {
    Rig rig(GetParam(), {2000, slots});
    Scheduler scheduler(rig.engine, *rig.tokenizer);
    Conversation chat(1);
    trace(scheduler, chat.nextTurn());
    for (int turn = 2; turn <= 10; ++turn) {
      for (int side = 0; side < turn % 5; ++side)
        trace(scheduler, requestOf(randomTokens(60, 1000 + 10 * turn + side), 5));
      // Replies longer than a ring's slack, so that it needs its snapshots too.
      const Request request = chat.nextTurn(120);
      const int before = rig.device.promptRows();
      expectSame(trace(scheduler, request), fresh(GetParam(), request));
      EXPECT_LE(rig.device.promptRows() - before, Conversation::ReplyLength + chat.length + 3);
    }
  }
}

TEST_P(EveryState, ReusesAnIdenticalPromptASystemMessageAndAKeptReply) {
  Rig rig(GetParam());
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const auto cached = [&](const Request &request) {
    const Trace warm = trace(scheduler, request);
    expectSame(warm, fresh(GetParam(), request));
    return warm.completion.cachedTokens;
  };
  Request request = Conversation(1).nextTurn(120);
  EXPECT_EQ(cached(request), 0);
  EXPECT_GE(cached(request), 140);
  EXPECT_GE(cached(Conversation(50).nextTurn()), 70);

  // A tool loop keeps the reply as it was. It ends on a stop, which leaves a surplus step.
  request = Conversation(70).nextTurn(120);
  request.logprobs = false;
  request.stops = {fresh(GetParam(), request).completion.text.substr(110, 4)};
  const Tokens reply = scheduler.complete(request).tokens;
  const Request next = traced(requestOf(request.prompt.tokens + reply + Tokens{4, 5, 6}, 5));
  EXPECT_EQ(cached(next), std::ssize(next.prompt.tokens) - 4);
}

TEST_P(EveryState, DeterministicReuseHasAColdRunsBits) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  for (const int slots : {1, 2}) {
    Rig rig(GetParam(), {2000, slots});
    rig.device.roundsByPiece = true;
    expectReuseChangesNothing(rig.engine, *rig.tokenizer, 4);
  }
}

TEST(PrefixCache, DeterministicReuseTakesNoPartOfAPieceWhoseEndIsForgotten) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  Rig rig(ToyState::Paged, {256, 1, 4}, {.idleBytes = 4 * ToyPageBytes});
  rig.device.roundsByPiece = true;
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const Request request = traced(requestOf(randomTokens(180, 1), 3));
  const Trace cold = trace(scheduler, request);
  // It takes the page from position 128 on, which lies in the second piece.
  trace(scheduler, requestOf(Tokens(100, 40), 1));
  const Trace warm = trace(scheduler, request);
  EXPECT_EQ(warm.completion.cachedTokens, ToyPrefillRows);
  expectSame(warm, cold);
}

/// Prompts that branch off earlier ones at random, some of them at once and some cancelled.
TEST_P(EveryState, AnyMixOfRequestsGetsTheAnswersOfFreshProcesses) {
  for (const bool deterministic : {false, true}) {
    ScopedEnvironment environment;
    environment.set("MLXCEL_SDPA_DETERMINISTIC", deterministic ? "1" : "0");
    // So little memory that sequences are suspended, and pages and snapshots move and are lost.
    Rig rig(GetParam(), {1000, 3, 17, 2 * toyPlan(GetParam()).snapshotBytes(1024)},
            {.hostPageBytes = 20000, .hostSnapshotBytes = 60000}),
        reference(GetParam());
    rig.device.roundsByPiece = reference.device.roundsByPiece = deterministic;
    Scheduler scheduler(rig.engine, *rig.tokenizer);
    std::mt19937 random(7);
    std::vector<Prompt> earlier{{}};
    int cachedTokens = 0;

    for (int round = 0; round < 60; ++round) {
      for (int count = 1 + int(random() % 4); count > 0; --count) {
        Request request = requestOf({}, 1 + int(random() % 20), seeded(random()));
        Prompt &prompt = request.prompt =
            earlier[earlier.size() - 1 - random() % std::min<size_t>(earlier.size(), 9)];
        if (random() % 2 || prompt.tokens.size() > 600)
          prompt.tokens.resize(random() % (prompt.tokens.size() + 1));
        std::erase_if(prompt.boundaries, [&](int at) { return at >= std::ssize(prompt.tokens); });
        if (!prompt.tokens.empty() && random() % 3)
          prompt.boundaries.push_back(int(prompt.tokens.size()));
        prompt.tokens = prompt.tokens + randomTokens(1 + int(random() % 120), random());

        const Tokens expected = reference.cold(request).completion.tokens;
        earlier.push_back({prompt.tokens + expected, prompt.boundaries});
        const int patience = random() % 4 ? 1000 : int(random() % 8);
        scheduler.submit(request,
                         {.isCancelled = [left = patience]() mutable { return --left < 0; },
                          .onFinish =
                              [&, expected](const Completion &reply) {
                                Tokens wanted = expected;
                                if (reply.reason == FinishReason::Cancelled)
                                  wanted.resize(reply.tokens.size());
                                EXPECT_EQ(reply.tokens, wanted);
                                cachedTokens += reply.cachedTokens;
                              }});
      }
      scheduler.drain();
    }
    EXPECT_GT(cachedTokens, 3000);
  }
}

TEST_P(EveryState, ACancelledPrefillKeepsItsFinishedPieces) {
  Rig rig(GetParam());
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const Request request = traced(requestOf(randomTokens(900, 1), 5));
  const Completion cancelled =
      scheduler.complete(request, {.isCancelled = [&] { return rig.device.programs == 3; }});
  EXPECT_EQ(cancelled.reason, FinishReason::Cancelled);
  const Trace again = trace(scheduler, request);
  EXPECT_EQ(again.completion.cachedTokens, 3 * ToyPrefillRows);
  expectSame(again, fresh(GetParam(), request));
}

TEST(PrefixCache, KeepsNoMoreThanCacheRamAndSaysWhyItMissed) {
  for (const uint64_t cacheRam : {0, 100'000}) {
    const uint64_t snapshotBytes = toyPlan(ToyState::Recurrent).snapshotBytes(0);
    Rig rig(ToyState::Recurrent, {300, 1, 6, 7 * snapshotBytes}, {0, cacheRam, cacheRam});
    Scheduler scheduler(rig.engine, *rig.tokenizer, {{.logsMisses = true}});
    Conversation chat(1);
    testing::internal::CaptureStderr();
    trace(scheduler, chat.nextTurn());
    trace(scheduler, requestOf(Tokens(290, 55), 5));
    Request request = chat.nextTurn();
    // Both messages, and the two tokens of the tail that the next turn repeats.
    EXPECT_EQ(trace(scheduler, request).completion.cachedTokens, cacheRam ? 142 : 0);
    request.prompt.tokens[100] = 55;
    trace(scheduler, request);
    const std::string log = testing::internal::GetCapturedStderr();
    EXPECT_THAT(log,
                HasSubstr("reused 0 of a prompt's 290 tokens: it parts there from the closest"));
    EXPECT_THAT(log, HasSubstr("reused 70 of a prompt's 223 tokens: 100 match, but the state has "
                               "no later snapshot"));
  }
}

TEST(PrefixCache, ShortRequestsDoNotPushOutALongConversationsSnapshots) {
  const uint64_t bytes = toyPlan(ToyState::Recurrent).snapshotBytes(0);
  Rig rig(ToyState::Recurrent, {2000, 1, 0, 4 * bytes},
          {.hostPageBytes = 1 << 20, .hostSnapshotBytes = 4 * bytes});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  Conversation chat(1, 400);
  trace(scheduler, chat.nextTurn());
  for (int side = 0; side < 40; ++side)
    trace(scheduler, requestOf(randomTokens(60, 1000 + side), 5));
  EXPECT_EQ(trace(scheduler, chat.nextTurn()).completion.cachedTokens, 2 * 400 + 2);
}

} // namespace
} // namespace mlxcel::engine
