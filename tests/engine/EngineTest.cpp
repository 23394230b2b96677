#include "runtime/engine/DeviceChoice.h"
#include "tests/engine/Rig.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

#include <cmath>
#include <future>

namespace mlxcel::engine {

INSTANTIATE_TEST_SUITE_P(, EveryState,
                         testing::Values(ToyState::Paged, ToyState::Ring, ToyState::Recurrent,
                                         ToyState::Contiguous));

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(PrefillPlan, CutsByThePromptAlone) {
  const Prompt chat{Tokens(300), {10, 30, 90, 295}};
  EXPECT_THAT(PrefillPlan(chat, 128, true).cuts(), ElementsAre(10, 30, 90, 218, 295, 299));
  EXPECT_THAT(PrefillPlan(chat, 128, false).cuts(), ElementsAre(90, 218, 295, 299));
  EXPECT_EQ(PrefillPlan(chat, 128, false).pieceAt(100).end(), 218);
  EXPECT_THAT(PrefillPlan({Tokens(257)}, 128, true).cuts(), ElementsAre(128, 256));
  EXPECT_EQ(PrefillPlan({Tokens(1)}, 128, true).length(), 0);
}

TEST(Logprobs, AreALogSoftmaxWithTheLikeliestFirst) {
  const std::vector<float> logits{1000, 1000 + std::log(3.0F), -INFINITY, 1000};
  const TokenLogprobs result = logprobsOf(logits, 3, 2);
  EXPECT_NEAR(result.logprob, std::log(0.2), 1e-4);
  ASSERT_EQ(result.top.size(), 2U);
  EXPECT_EQ(result.top[0].token, 1);
  EXPECT_EQ(result.top[1].token, 0);
  EXPECT_TRUE(std::isnan(logprobsOf(std::vector<float>{0, NAN}, 0, 1).logprob));
}

TEST(Device, HasAName) { EXPECT_ERROR(openDevice("cuda:x"), "unknown device 'cuda:x'"); }

TEST_P(EveryState, PrefillScoreAndDecodeReadTheSameText) {
  Rig rig(GetParam(), {300, 2});
  const Tokens text = randomTokens(250, 1);
  std::vector<std::vector<float>> scored;
  rig.engine.score(rig.engine.open(), text, [&](int position, std::span<const float> logits) {
    EXPECT_EQ(position, std::ssize(scored));
    scored.emplace_back(logits.begin(), logits.end());
  });

  const Sequence sequence = rig.engine.open();
  for (int position = 0; position < 250; ++position) {
    if (position % 100 == 5) {
      rig.engine.prefill(sequence, {position, std::span(text).subspan(position, 30)});
      position += 30;
    }
    const StepInput input{sequence, std::span(text).subspan(position, 1)};
    rig.engine.step({&input, 1});
    ASSERT_TRUE(std::ranges::equal(rig.engine.logits(0), scored[position])) << position;
  }
  EXPECT_ERROR(rig.engine.open(), "all 2 sequences are in use");
}

TEST_P(EveryState, ShortLongShortEachEqualAFreshProcess) {
  Rig rig(GetParam());
  for (const int length : {1, 700, 1, 2, 97}) {
    const Request request = traced(requestOf(randomTokens(length, length), 20, seeded(5)));
    expectSame(rig.cold(request), fresh(GetParam(), request));
  }
}

TEST_P(EveryState, LookaheadIsUndone) {
  Rig rig(GetParam());
  expectLookaheadIsUndone(rig.engine);
  EXPECT_EQ(rig.device.stepsAhead, 10);
}

TEST_P(EveryState, BatchesChangeNothing) {
  Rig rig(GetParam(), {200, 8});
  expectBatchesChangeNothing(rig.engine, *rig.tokenizer, true);
  EXPECT_EQ(rig.device.widestStep, 8);
  expectBatchesChangeNothing(rig.engine, *rig.tokenizer, false);
}

TEST(Engine, RefusesToGoBackFurtherThanItsStateCan) {
  const Tokens text = randomTokens(90, 1);
  for (const auto &[state, earliest] :
       {std::pair(ToyState::Paged, 1), std::pair(ToyState::Ring, 88),
        std::pair(ToyState::Recurrent, 180)}) {
    Rig rig(state);
    const Sequence sequence = rig.engine.open();
    rig.engine.prefill(sequence, {0, text});
    rig.engine.prefill(sequence, {90, text});
    const StepInput input{sequence, std::span(text).first(4)};
    rig.engine.step({&input, 1});
    rig.engine.rewind(sequence, earliest);
    if (earliest > 1) {
      EXPECT_ERROR(rig.engine.rewind(sequence, earliest - 1), "without a snapshot");
    }
    rig.engine.rewind(sequence, 0);
    EXPECT_EQ(rig.engine.length(sequence), 0);
  }
}

TEST(Scheduler, EachTokenIsOneStepAndAllButTheFirstAreQueuedAhead) {
  // Too long a piece to join the first step, which would then not look ahead.
  const Request request = requestOf(randomTokens(ToyJointRows + 1, 1), 20, seeded(1));
  Rig ahead;
  const Tokens tokens = ahead.cold(request).completion.tokens;
  EXPECT_EQ(std::pair(ahead.device.steps, ahead.device.stepsAhead), std::pair(20, 19));

  ScopedEnvironment environment;
  environment.set("MLXCEL_FORCE_SYNC", "1");
  Rig inStep;
  EXPECT_EQ(inStep.cold(request).completion.tokens, tokens);
  EXPECT_EQ(std::pair(inStep.device.steps, inStep.device.stepsAhead), std::pair(20, 0));
}

TEST(Scheduler, AFullContextEndsTheReplyAndALongerPromptIsRefused) {
  for (const int context : {64, 70}) {
    Rig rig(ToyState::Recurrent, {context, 1});
    for (const int length : {10, context - 1, context}) {
      const Completion reply = rig.cold(requestOf(randomTokens(length, 1), 1000)).completion;
      EXPECT_EQ(std::ssize(reply.tokens), context - length);
      EXPECT_EQ(reply.reason, FinishReason::Length);
    }
    EXPECT_THROW(rig.cold(requestOf(randomTokens(context + 1, 1), 1)), PromptTooLong);
  }
}

TEST(Scheduler, RefusesBadRequestsByName) {
  Rig rig;
  EXPECT_ERROR(rig.cold(requestOf({}, 1)), "the prompt is empty");
  EXPECT_ERROR(rig.cold(requestOf({1, 61}, 1)), "token id 61 is outside");
  EXPECT_ERROR(rig.cold(requestOf({-1}, 1)), "token id -1 is outside");
  EXPECT_ERROR(rig.cold(requestOf({1}, -1)), "max_tokens");
  EXPECT_ERROR(rig.cold(requestOf({1}, 1, {.temperature = NAN})), "temperature");
  EXPECT_ERROR(rig.cold(requestOf({1}, 1, {.topP = 2})), "top_p: expected 0 to 1, found 2");
  EXPECT_ERROR(rig.cold(requestOf({1}, 1, {.logitBias = {{99, 1}}})), "logit_bias: token 99");
  EXPECT_EQ(rig.device.programs, 0);
}

TEST(Scheduler, SamplerSettingsReachTheDevice) {
  Rig rig;
  const auto reply = [&](const Sampler &sampler) {
    return rig.cold(requestOf({1, 2}, 12, sampler)).completion.tokens;
  };
  EXPECT_EQ(reply({.logitBias = {{7, 100}}}), Tokens(12, 7));
  EXPECT_EQ(reply(seeded(1)), reply(seeded(1)));
  EXPECT_NE(reply(seeded(1)), reply(seeded(2)));
  EXPECT_EQ(reply({.temperature = 1, .topP = 0}), reply({}));
}

TEST(Scheduler, NoBiasBringsBackASuppressedToken) {
  Rig rig;
  rig.engine.suppress(Tokens{7, ToyVocabulary});
  const Request request = requestOf({1, 2}, 12, {.logitBias = {{7, 100}, {3, 50}}});
  EXPECT_EQ(rig.cold(request).completion.tokens, Tokens(12, 3));
}

TEST(Scheduler, StopsOnEosAndOnStopStrings) {
  Rig rig;
  Request request = requestOf({1, 2}, 8);
  const Tokens all = rig.cold(request).completion.tokens;
  const std::string text = lettersOf(all);

  request.stops = {text.substr(3, 2)};
  Completion reply = rig.cold(request).completion;
  EXPECT_EQ(std::tuple(reply.text, reply.tokens.size(), reply.reason),
            std::tuple(text.substr(0, 3), 5U, FinishReason::Stop));

  // What was held back as the start of a stop string comes out at the end.
  request.stops = {text.substr(3, 2) + "!"};
  request.ignoreEos = false;
  rig.tokenizer = letterTokenizer(all[5]);
  reply = rig.cold(request).completion;
  EXPECT_EQ(std::tuple(reply.text, reply.tokens.size(), reply.reason),
            std::tuple(text.substr(0, 5), 6U, FinishReason::Stop));
  request.ignoreEos = true;
  EXPECT_EQ(rig.cold(request).completion.tokens, all);
}

TEST(Scheduler, BrokenLogitsEndOnlyTheirOwnRequest) {
  Rig rig(ToyState::Recurrent, {200, 2});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  const Request sound = requestOf({1, 2, 3}, 10);
  Trace good, bad;
  scheduler.submit(sound, good.listener());
  scheduler.submit(requestOf({1, 2, ToyPoison}, 10), bad.listener());
  scheduler.drain();
  expectSame(good, fresh(ToyState::Recurrent, sound));
  EXPECT_EQ(bad.completion.reason, FinishReason::Error);
  EXPECT_THAT(bad.completion.error, HasSubstr("after position 2 hold a NaN"));
  EXPECT_TRUE(bad.completion.tokens.empty());
}

TEST(Scheduler, ADeviceFaultEndsEveryRequestAndIsThrown) {
  Rig rig(ToyState::Paged, {200, 2});
  rig.device.failingProgram = 6;
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  std::vector<Trace> traces(3);
  for (Trace &each : traces)
    scheduler.submit(requestOf({1, 2, 3}, 10), each.listener());
  EXPECT_ERROR(scheduler.drain(), "fell over");
  for (const Trace &each : traces)
    EXPECT_THAT(each.completion.error, HasSubstr("fell over"));
  EXPECT_EQ(scheduler.load().running + scheduler.load().waiting, 0);
}

TEST(Scheduler, ARequestThatArrivesDuringAFaultEndsToo) {
  Rig rig(ToyState::Paged, {200, 2});
  rig.device.failingProgram = 6;
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  bool hasEnded = false;
  const auto submitAnother = [&](const Completion &) {
    scheduler.submit(requestOf({1}, 1), {.onFinish = [&](auto &) { hasEnded = true; }});
  };
  scheduler.submit(requestOf({1, 2, 3}, 10), {.onFinish = submitAnother});
  EXPECT_ERROR(scheduler.serve(), "fell over");
  EXPECT_TRUE(hasEnded);
  EXPECT_ERROR(scheduler.submit(requestOf({1}, 1), {}), "shutting down");
}

TEST(Scheduler, AShortRequestFinishesWhileALongPromptIsPrefilled) {
  Rig rig(ToyState::Paged, {2000, 2});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  int rowsWhenDone = 0;
  scheduler.submit(requestOf(randomTokens(1500, 1), 1), {});
  scheduler.submit(requestOf(randomTokens(8, 2), 4),
                   {.onFinish = [&](auto &) { rowsWhenDone = rig.device.prefilledRows; }});
  scheduler.drain();
  EXPECT_EQ(rowsWhenDone, 7 + 4 * ToyPrefillRows); // One piece of the long prompt a token.
}

TEST_P(EveryState, ScoresThePromptFromAnyToken) {
  Rig rig(GetParam());
  rig.plan.tailRows = 1;
  const Tokens text = randomTokens(150, 3);
  std::vector<float> expected;
  const Sequence sequence = rig.engine.open();
  rig.engine.score(sequence, std::span(text).first(149), [&](int position, auto logits) {
    expected.push_back(logprobsOf(logits, text[position + 1]).logprob);
  });
  rig.engine.close(sequence);

  Scheduler scheduler(rig.engine, *rig.tokenizer);
  for (const auto &[from, cached] : {std::pair(1, 0), {20, -1}, {20, 19}, {149, -1}, {150, -1}}) {
    Request request = requestOf(text, 0);
    request.scoreFrom = from;
    std::vector<float> got;
    const Completion reply = scheduler.complete(request, {.onPromptScored = [&](auto &scores) {
                                                  for (const TokenLogprobs &score : scores)
                                                    got.push_back(score.logprob);
                                                }});
    EXPECT_EQ(got, std::vector(expected.begin() + from - 1, expected.end()));
    EXPECT_TRUE(cached < 0 || reply.cachedTokens == cached) << from;
  }
  EXPECT_EQ(rig.device.steps, 0);
}

TEST(Scheduler, ServesOtherThreadsUntilStopped) {
  Rig rig(ToyState::Recurrent, {2000, 3});
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  auto serving = std::async(std::launch::async, [&] { scheduler.serve(); });
  const auto ask = [&](const Request &request, Listener listener = {}) {
    std::promise<Completion> reply;
    listener.onFinish = [&](const Completion &done) { reply.set_value(done); };
    scheduler.submit(request, listener);
    return reply.get_future().get();
  };

  std::vector<std::future<void>> clients;
  clients.reserve(6);
  for (int client = 0; client < 6; ++client)
    clients.push_back(std::async(std::launch::async, [&, client] {
      const Request request = requestOf(randomTokens(40 * client + 1, 1), 15, seeded(client));
      EXPECT_EQ(ask(request).tokens, fresh(ToyState::Recurrent, request).completion.tokens);
    }));
  clients.clear();

  const Completion last = ask(requestOf({1}, 1000), {.onToken = [&](auto &) { scheduler.stop(); }});
  EXPECT_EQ(std::pair(last.reason, last.tokens.size()), std::pair(FinishReason::Cancelled, 1UL));
  serving.get();
  EXPECT_ERROR(scheduler.submit(requestOf({1}, 1), {}), "shutting down");
}

} // namespace
} // namespace mlxcel::engine
