// Models that outgrow one GPU: with an expert cache, with MLPs on the CPU, and split among ranks.
// These need a GPU or the emulator. Two ranks on one real GPU need MLXCEL_RANKS_SHARE_GPU=1.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/engine/Model.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Environment.h"
#include "tests/engine/TreePromises.h"
#include "tests/engine/compiled/Twins.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel::engine {
namespace {

using Logits = std::vector<std::vector<float>>;

std::vector<std::string> twinsOr(const std::vector<std::string> &usual) {
  return environmentText("MLXCEL_TEST_THOROUGH") == "1" ? reference::TwinModels : usual;
}

class OnGpu : public testing::TestWithParam<std::string> {
  void SetUp() override {
    if (listCudaDevices().found.empty())
      GTEST_SKIP() << "this needs a GPU or the emulator";
  }
};

const auto TwinName = [](const auto &info) { return info.param; };

/// After a long piece, a short one, and steps of 16 rows, of 3 and of one.
Logits logitsOnEveryPath(Engine &engine, int singleSteps) {
  Logits logits;
  const Sequence sequence = engine.open();
  const std::vector<int32_t> tokens = randomTokens(300, 1);
  engine.prefill(sequence, {.first = 0, .tokens = tokens});
  engine.prefill(sequence, {.first = 300, .tokens = std::span(tokens).first(12)});
  std::vector<int> widths{16, 3};
  widths.insert(widths.end(), singleSteps, 1);
  for (const int rows : widths) {
    const StepInput input{sequence, std::span(tokens).subspan(7, rows)};
    engine.step({&input, 1});
    const std::span<const float> row = engine.logits(rows - 1);
    logits.emplace_back(row.begin(), row.end());
  }
  engine.close(sequence);
  return logits;
}

/// The two round differently, which may tip a near tie between experts in a few steps.
void expectMostlyClose(const Logits &found, const Logits &expected) {
  std::vector<double> errors;
  for (size_t step = 0; step < expected.size(); ++step) {
    double difference = 0, size = 0;
    for (size_t token = 0; token < expected[step].size(); ++token) {
      difference += std::pow(found[step][token] - expected[step][token], 2);
      size += std::pow(expected[step][token], 2);
    }
    errors.push_back(std::sqrt(difference / size));
  }
  EXPECT_LE(std::ranges::count_if(errors, [](double error) { return !(error < 0.02); }),
            std::ssize(errors) / 10)
      << testing::PrintToString(errors);
}

Logits logitsOnOneGpu(const std::string &twin, int singleSteps) {
  Model whole(folderOf(twin), {.threads = 1, .context = 512});
  return logitsOnEveryPath(whole.engine(), singleSteps);
}

using CachedExperts = OnGpu;
INSTANTIATE_TEST_SUITE_P(, CachedExperts, testing::ValuesIn(twinsOr({"qwen3_5_moe", "gpt_oss"})),
                         TwinName);

TEST_P(CachedExperts, GiveTheWholeModelsLogitsWhileTheyChange) {
  constexpr int Steps = 60;
  Model model(folderOf(GetParam()), {.threads = 1, .context = 512, .cachedExperts = 1});
  Engine &engine = model.engine();
  if (!engine.plan().properties.contains(ExpertLayersProperty))
    GTEST_SKIP() << "it has no experts";
  const uint64_t graphs = model.device().driverCalls().at("graph_launches");
  const Logits found = logitsOnEveryPath(engine, Steps);
  EXPECT_EQ(model.device().driverCalls().at("graph_launches") - graphs, 2U + Steps);
  expectMostlyClose(found, logitsOnOneGpu(GetParam(), Steps));

  // A sequence's first token always chooses the same experts, of which one has the place in the
  // end.
  const auto lookupsOfFirstToken = [&] {
    const ExpertLookups before = engine.expertLookups().value();
    traceCold(engine, model.tokenizer(), requestOf({3}, 1));
    return engine.expertLookups().value().hits - before.hits;
  };
  const auto layers =
      uint64_t(std::ranges::count(engine.plan().buffers, Buffer::Kind::ExpertTable, &Buffer::kind));
  int tries = 0;
  while (lookupsOfFirstToken() < layers && tries < 300)
    ++tries;
  EXPECT_LT(tries, 300);
}

TEST_P(CachedExperts, AreCountedInTheSchedulersLoadAtNoCostInSteps) {
  Model model(folderOf(GetParam()), {.threads = 1, .context = 512, .cachedExperts = 1});
  if (!model.engine().plan().properties.contains(ExpertLayersProperty))
    GTEST_SKIP() << "it has no experts";
  const std::unique_ptr<Scheduler> scheduler = model.makeScheduler();
  const uint64_t graphs = model.device().driverCalls().at("graph_launches");
  scheduler->complete(requestOf({1}, 20, seeded(1)));
  EXPECT_EQ(model.device().driverCalls().at("graph_launches") - graphs, 20U);
  EXPECT_GT(scheduler->load().experts.hits, 0U);
  EXPECT_GT(scheduler->load().experts.misses, scheduler->load().experts.hits);
}

using MlpsOnTheCpu = OnGpu;
INSTANTIATE_TEST_SUITE_P(, MlpsOnTheCpu, testing::ValuesIn(twinsOr({"qwen3_5"})), TwinName);

TEST_P(MlpsOnTheCpu, GiveTheWholeModelsLogitsAndKeepTheirBitsUnderDrafts) {
  Model model(folderOf(GetParam()), {.threads = 1,
                                     .context = 512,
                                     .cpuDenseLayers = 99,
                                     .draft = {.kind = "prompt-lookup", .most = 7}});
  Engine &engine = model.engine();
  if (!engine.plan().properties.contains(DenseLayersProperty))
    GTEST_SKIP() << "it has no MLP";
  ASSERT_TRUE(hasHostKernels(engine.plan()));
  expectMostlyClose(logitsOnEveryPath(engine, 3), logitsOnOneGpu(GetParam(), 3));
  const Request request = requestOf({1}, 60, seeded(1));
  expectDraftsChangeNothing(engine, model.tokenizer(), request);
  if (engine.takesTrees())
    expectTreesChangeNothing(engine, model.tokenizer(), request, 7);
}

using TwoRanks = OnGpu;
INSTANTIATE_TEST_SUITE_P(, TwoRanks, testing::ValuesIn(twinsOr({"qwen3_5_moe"})), TwinName);

TEST_P(TwoRanks, GiveTheWholeModelsLogits) {
  const Logits expected = logitsOnOneGpu(GetParam(), 8);
  Model model(folderOf(GetParam()), {.threads = 1, .context = 512, .meeting = {.ranks = 2}});
  expectMostlyClose(logitsOnEveryPath(model.engine(), 8), expected);
}

LoadOptions draftingOnTwoRanks() {
  return {.threads = 1,
          .context = 1280,
          .slots = 8,
          .meeting = {.ranks = 2},
          .draft = {"mtp", "", 3, false}};
}

using TwoRanksEngine = OnGpu;
INSTANTIATE_TEST_SUITE_P(, TwoRanksEngine, testing::Values("qwen3_5"), TwinName);

TEST_P(TwoRanksEngine, KeepsItsBitsUnderDraftsBatchesAndReuse) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  Model model(folderOf(GetParam()), draftingOnTwoRanks());
  Engine &engine = model.engine();
  const Request request = requestOf({1}, 60, seeded(1));
  expectDraftsChangeNothing(engine, model.tokenizer(), request);
  expectBatchesChangeNothing(engine, model.tokenizer(), true);
  expectJoiningChangesNothing(engine, model.tokenizer());
  expectLookaheadIsUndone(engine);
  expectReuseChangesNothing(engine, model.tokenizer(), 2);

  const Trace drafted = trace(*model.makeScheduler(), traced(request));
  EXPECT_GT(drafted.completion.draftsProposed, 10);
  expectSame(drafted, traceCold(engine, model.tokenizer(), traced(request)));
}

TEST_P(TwoRanksEngine, EachRankTakesBackItsOwnPartOfAStash) {
  Model model(folderOf(GetParam()), draftingOnTwoRanks());
  Engine &engine = model.engine();
  std::vector<BufferSpan> firstPageAndSlot;
  for (int index = 0; const Buffer &buffer : engine.plan().buffers) {
    if (buffer.kind == Buffer::Kind::State && buffer.role == Buffer::Role::Model)
      firstPageAndSlot.push_back({{index}, buffer.state.bytes});
    ++index;
  }
  const auto nextLogits = [&](bool isWiped) {
    const Sequence sequence = engine.open();
    const std::vector<int32_t> tokens = randomTokens(30, 1);
    engine.prefill(sequence, {.first = 0, .tokens = tokens});
    if (isWiped) {
      const Stash stash = engine.executor().stash(firstPageAndSlot);
      for (const auto &[start, bytes] : firstPageAndSlot)
        engine.executor().write(start, std::vector(bytes, std::byte{0xFF}));
      engine.executor().restore(stash, firstPageAndSlot);
    }
    const StepInput input{sequence, std::span(tokens).first(1)};
    engine.step({&input, 1});
    const std::span<const float> row = engine.logits(0);
    std::vector logits(row.begin(), row.end());
    engine.close(sequence);
    return logits;
  };
  EXPECT_EQ(nextLogits(true), nextLogits(false));
}

} // namespace
} // namespace mlxcel::engine
