#include "runtime/constraint/Compiler.h"
#include "runtime/engine/RequestSettings.h"
#include "tests/engine/Rig.h"

#include <nlohmann/json.hpp>

namespace mlxcel::engine {
namespace {

constexpr const char *Pattern = "(A[B-D]{2}[x-z]){40}E";

Request constrained(const Rig &rig, uint64_t seed, const char *pattern = Pattern) {
  Request request = requestOf(randomTokens(5 + int(seed), seed), 300, seeded(seed));
  constrain(request, constraint::Compiler(*rig.tokenizer, ToyVocabulary),
            {{"guided_regex", pattern}}, nullptr);
  return request;
}

TEST(Grammar, ShapesTheReplyWithStepsStillQueuedAhead) {
  Rig rig;
  const Completion reply = rig.cold(constrained(rig, 1)).completion;
  EXPECT_THAT(reply.text, testing::MatchesRegex(Pattern));
  EXPECT_EQ(reply.reason, FinishReason::Stop);
  EXPECT_GE(rig.device.stepsAhead, 160);
}

TEST_P(EveryState, MasksThatComeLateChangeNothing) {
  Rig rig(GetParam());
  const Request request = traced(constrained(rig, 2));
  const Trace expected = rig.cold(request);
  rig.device.lateMasks = 7;
  EXPECT_EQ(rig.cold(constrained(rig, 2)).completion.tokens, expected.completion.tokens);
  rig.device.isAsynchronous = false;
  expectSame(rig.cold(request), expected);
}

TEST_P(EveryState, DraftsChangeNothingUnderAGrammar) {
  Rig rig(GetParam());
  Request request = constrained(rig, 3);
  request.maxTokens = 150;
  expectDraftsChangeNothing(rig.engine, *rig.tokenizer, request);
  if (rig.engine.takesTrees())
    expectTreesChangeNothing(rig.engine, *rig.tokenizer, request, 7);
}

TEST_P(EveryState, ABatchMixesFreeAndConstrainedReplies) {
  Rig rig(GetParam(), {2000, 4});
  std::vector<Request> requests;
  std::vector<Trace> alone, together(6);
  for (uint64_t seed = 0; seed < together.size(); ++seed) {
    requests.push_back(seed % 3 ? constrained(rig, seed, seed % 2 ? Pattern : "[A-F]{9}")
                                : requestOf(randomTokens(9, seed), 60, seeded(seed)));
    alone.push_back(rig.cold(requests.back()));
  }
  Scheduler scheduler(rig.engine, *rig.tokenizer, {.prefixes = {.enabled = false}});
  for (size_t index = 0; index < requests.size(); ++index)
    scheduler.submit(requests[index], together[index].listener());
  scheduler.drain();
  for (size_t index = 0; index < requests.size(); ++index)
    expectSame(together[index], alone[index]);
}

TEST(Grammar, ThatNoTokenContinuesFailsOnlyItsRequest) {
  Rig rig;
  Scheduler scheduler(rig.engine, *rig.tokenizer);
  Trace stuck;
  scheduler.submit(constrained(rig, 1, "AB0"), stuck.listener());
  scheduler.drain();
  EXPECT_THAT(stuck.completion.error, testing::HasSubstr("no token of this model continues"))
      << stuck.completion.text;
  EXPECT_EQ(scheduler.complete(constrained(rig, 1, "ABC")).text, "ABC");
}

TEST(MinTokens, HoldsBackEveryEnding) {
  Rig rig;
  Request request = requestOf({1}, 50, {.logitBias = {{3, 50}, {ToyPoison, 200}}});
  request.ignoreEos = false;
  request.stopTokens = {3};
  request.minTokens = 5;
  const Completion reply = rig.cold(request).completion;
  EXPECT_EQ(reply.tokens.size(), 6);
  EXPECT_EQ(reply.reason, FinishReason::Stop);
}

} // namespace
} // namespace mlxcel::engine
