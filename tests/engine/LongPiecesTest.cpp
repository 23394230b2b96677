// Pieces whose memory is taken only when a prompt needs it.
#include "tests/engine/Rig.h"

namespace mlxcel::engine {
namespace {

constexpr uint64_t ArenaBytes = 1 << 20;

class LongPieces : public testing::Test {
protected:
  static Plan planWithLongPieces() {
    Plan plan = toyPlan(ToyState::Recurrent);
    plan.programs.push_back({.mode = Mode::Prefill,
                             .rows = 4 * ToyPrefillRows,
                             .ownScratch = Operand{int(plan.buffers.size())}});
    plan.buffers.push_back({.bytes = ArenaBytes, .role = Buffer::Role::LongPieces});
    return plan;
  }

  void runBoth() {
    Scheduler scheduler(engine, *tokenizer, {.prefixes = {.enabled = false}});
    scheduler.submit(shortRequest, shortTrace.listener());
    scheduler.submit(longRequest, longTrace.listener());
    scheduler.drain();
  }

  const Request shortRequest = requestOf(randomTokens(50, 1), 20),
                longRequest = requestOf(randomTokens(1000, 2), 5);
  Trace shortTrace, longTrace;
  ToyDevice device;
  const Plan plan = planWithLongPieces();
  Engine engine{device, plan, {}, {2000, 2}};
  const std::unique_ptr<text::Tokenizer> tokenizer = letterTokenizer(ToyPoison);
};

TEST_F(LongPieces, FitARoundBesideOtherRequests) {
  runBoth();
  expectSame(shortTrace, fresh(ToyState::Recurrent, shortRequest));
  expectSame(longTrace, fresh(ToyState::Recurrent, longRequest));
}

TEST_F(LongPieces, EndOnlyTheirOwnRequestIfTheMemoryIsTaken) {
  device.mostCommitted = ArenaBytes / 2;
  runBoth();
  expectSame(shortTrace, fresh(ToyState::Recurrent, shortRequest));
  EXPECT_EQ(longTrace.completion.reason, FinishReason::Error);
  EXPECT_THAT(longTrace.completion.error, testing::HasSubstr("a prompt of more than 96 tokens"));
}

} // namespace
} // namespace mlxcel::engine
