// The engine's promises on compiled kernels, for a tiny model of each family. They run on a GPU
// where there is one, and on the emulator when MLXCEL_CUDA_LIBRARY names it.
#include "runtime/engine/Model.h"
#include "runtime/plan/Executor.h"
#include "runtime/support/Environment.h"
#include "tests/engine/TreePromises.h"
#include "tests/engine/compiled/Twins.h"
#include "tests/reference/Table.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel::engine {
namespace {

std::vector<std::string> familyNames() {
  if (environmentText("MLXCEL_TEST_THOROUGH") == "1")
    return reference::TwinModels;
  return {"llama",   "qwen3",          "qwen3_5", "qwen3_5_moe",   "exaone4_sliding",
          "granite", "gemma3",         "gemma4",  "phi3_long",     "qwen3_next",
          "lfm2",    "nemotron_h_moe", "gpt_oss", "glm4_moe_lite", "qwen4_exp"};
}

class Family : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Family, testing::ValuesIn(familyNames()),
                         [](const auto &info) { return info.param; });

void expectBitsAreKept(const std::string &twin, const std::string &kvCache) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  Model model(folderOf(twin), {.threads = 1, .context = 1280, .slots = 8, .kvCache = kvCache});
  Engine &engine = model.engine();
  for (const Buffer &buffer : engine.plan().buffers)
    if (buffer.isPaged())
      EXPECT_THAT(buffer.state.format.name(), testing::StartsWith(kvCache));

  // The drafts straddle the point at which a ring wraps, which is a window past its slack.
  const int promptLength = std::max(20, engine.plan().ringSlack - 20);
  expectDraftsChangeNothing(engine, model.tokenizer(),
                            requestOf(randomTokens(promptLength, 1), 80));
  expectDraftsChangeNothing(engine, model.tokenizer(), requestOf({1}, 60, seeded(1)));
  expectBatchesChangeNothing(engine, model.tokenizer(), true);
  expectTailsChangeNothing(engine, model.tokenizer());
  expectJoiningChangesNothing(engine, model.tokenizer());
  expectLookaheadIsUndone(engine);
  expectReuseChangesNothing(engine, model.tokenizer(), 2);
}

TEST_P(Family, KeepsItsBitsUnderDraftsBatchesLookaheadAndReuse) {
  expectBitsAreKept(GetParam(), "f16");
}

TEST_P(Family, KeepsItsBitsAmongSixteenSequencesThatDraft) {
  Model model(
      folderOf(GetParam()),
      {.threads = 1, .context = 128, .slots = 16, .draft = {.kind = "prompt-lookup", .most = 1}});
  expectDraftedBatchesChangeNothing(model.engine(), model.tokenizer());
  if (model.engine().takesTrees())
    expectBatchesOfTreesChangeNothing(model.engine(), model.tokenizer());
}

/// The trees straddle the end of a page, and the point at which a ring wraps.
void expectTreesKeepTheBits(const std::string &twin, const std::string &kvCache, int drafts) {
  Model model(folderOf(twin), {.threads = 1,
                               .context = 1280,
                               .slots = 8,
                               .kvCache = kvCache,
                               .draft = {"prompt-lookup", "", drafts}});
  Engine &engine = model.engine();
  // Sparse attention's runs would be completed by several rows.
  ASSERT_EQ(engine.takesTrees(), twin != "qwen4_exp");
  if (!engine.takesTrees())
    return;
  const int ring = kernels::blocksOf(engine.plan().ringSlack + 1) * kernels::CacheBlock;
  expectTreesChangeNothing(engine, model.tokenizer(), requestOf(randomTokens(ring - 30, 1), 0),
                           drafts);
  expectTreesChangeNothing(engine, model.tokenizer(), requestOf({1}, 0, seeded(1)), drafts);
}

TEST_P(Family, KeepsItsBitsOnEveryPathOfATree) { expectTreesKeepTheBits(GetParam(), "f16", 15); }

TEST(WidestTrees, KeepTheBitsWithAQuantisedCache) {
  expectTreesKeepTheBits("gemma4", "q8", kernels::MaxDrafts);
  expectTreesKeepTheBits("qwen3_5", "q4", kernels::MaxDrafts);
}

/// Gemma 4 has pages, rings, and layers that read another's cache.
TEST(QuantisedCache, KeepsItsBitsToo) {
  expectBitsAreKept("gemma4", "q8");
  expectBitsAreKept("qwen3_5", "q4");
}

TEST(HashedTable, TakesNoMemoryAndStaysOffTheGpu) {
  Model model(folderOf("qwen4_exp"), {.threads = 1, .context = 1280, .slots = 8});
  const std::vector<Buffer> &buffers = model.engine().plan().buffers;
  const auto isTable = [](const Buffer &buffer) {
    return buffer.slice.tensor.ends_with("ngram_embedding.weight");
  };
  ASSERT_TRUE(std::ranges::any_of(buffers, isTable));
  for (const Buffer &table : buffers | std::views::filter(isTable)) {
    EXPECT_EQ(table.bytes, 0U);
    EXPECT_EQ(table.onHost, model.device().target().isCuda());
  }
}

/// Else a near tie between experts can make scores disagree with the text that was generated.
TEST(Scoring, ReadsAPromptAsGenerationDoes) {
  Model model(folderOf("qwen3_5_moe"), {.threads = 1, .context = 512});
  Engine &engine = model.engine();
  for (const int length : {9, 40, 150, std::min(300, engine.mostRows(Mode::Score))}) {
    const std::vector<int32_t> prompt = randomTokens(length, 1);
    const auto nextLogits = [&](bool scores) {
      const Sequence sequence = engine.open();
      if (scores)
        engine.score(sequence, prompt, [](int, std::span<const float>) {});
      else
        engine.prefill(sequence, {.first = 0, .tokens = prompt});
      const StepInput input{sequence, std::span(prompt).first(1)};
      engine.step({&input, 1});
      const std::span<const float> row = engine.logits(0);
      std::vector logits(row.begin(), row.end());
      engine.close(sequence);
      return logits;
    };
    EXPECT_EQ(nextLogits(true), nextLogits(false)) << length << " tokens";
  }
}

TEST(Tails, TakeOneStepAndHaveTheSameBitsWhateverRowsThePlanIsFor) {
  Model narrow(folderOf("qwen3_5_moe"), {.threads = 1, .context = 256, .draft = {"none"}});
  Model wide(folderOf("qwen3_5_moe"),
             {.threads = 1, .context = 256, .slots = 2, .draft = {"none"}});
  expectTailsChangeNothing(wide.engine(), wide.tokenizer());

  for (const int length : {2, narrow.engine().plan().tailRows}) {
    const auto choice = [&](int seed) {
      return traced(requestOf(randomTokens(length, length), 3, seeded(seed)));
    };
    // The second choice goes back one row into the first one's tail.
    const std::unique_ptr<Scheduler> scheduler = narrow.makeScheduler();
    for (const int seed : {0, 1}) {
      const Trace got = trace(*scheduler, choice(seed));
      EXPECT_EQ(got.completion.cachedTokens, seed * (length - 1));
      expectSame(got, traceCold(wide.engine(), wide.tokenizer(), choice(seed)));
    }
    if (narrow.device().target().isCuda()) {
      const uint64_t before = narrow.device().driverCalls().at("graph_launches");
      const uint64_t kernels = narrow.device().driverCalls().at("kernel_launches");
      traceCold(narrow.engine(), narrow.tokenizer(), requestOf(randomTokens(length, 1), 1));
      EXPECT_EQ(narrow.device().driverCalls().at("graph_launches") - before, 1U);
      EXPECT_EQ(narrow.device().driverCalls().at("kernel_launches"), kernels);
    }
  }
}

TEST(ShortPrompts, TakeOnePassOnAGpu) {
  for (const char *twin : {"qwen3_5_moe", "lfm2"}) {
    SCOPED_TRACE(twin);
    Model model(folderOf(twin), {.threads = 1, .context = 256, .slots = 4});
    if (!model.device().target().isCuda())
      GTEST_SKIP() << "this needs a GPU or the emulator";
    const uint64_t before = model.device().driverCalls().at("graph_launches");
    traceCold(model.engine(), model.tokenizer(), requestOf(randomTokens(61, 1), 1));
    EXPECT_EQ(model.device().driverCalls().at("graph_launches"), before);
    expectJoiningChangesNothing(model.engine(), model.tokenizer());
  }
}

TEST(ShortPrompts, LeaveTheStepsAfterThemToBeProfiled) {
  Model model(folderOf("lfm2"), {.threads = 1, .context = 256, .slots = 4});
  Engine &engine = model.engine();
  const auto timelines =
      engine.executor().profile(*engine.plan().find(Entry::Kind::Generate, Mode::Decode), [&] {
        traceCold(engine, model.tokenizer(), requestOf(randomTokens(41, 1), 4));
      });
  EXPECT_EQ(timelines.size(), engine.canJoin(40, 1) ? 3U : 4U);
}

TEST(LongPrompts, TakeTheMemoryOfALongerPieceOnDemand) {
  Model model(folderOf("qwen3_5"), {.threads = 1, .context = 1280, .draft = {"none"}});
  Engine &engine = model.engine();
  const int usualRows = engine.plan().usualPieceRows();
  if (!engine.plan().target.hasFastMemory())
    GTEST_SKIP() << "this needs a data-centre GPU, or the emulator's";
  const std::vector<int32_t> prompt = randomTokens(usualRows + 80, 1);
  const auto logitsAfterPiecesOf = [&](int rows) {
    const Sequence sequence = engine.open();
    for (int first = 0; first < std::ssize(prompt); first += rows)
      engine.prefill(sequence,
                     {first, std::span(prompt).subspan(
                                 first, std::min<int>(rows, std::ssize(prompt) - first))});
    const StepInput input{sequence, std::span(prompt).first(1)};
    engine.step({&input, 1});
    reference::Table logits;
    logits.append(std::vector<double>(engine.logits(0).begin(), engine.logits(0).end()));
    engine.close(sequence);
    return logits;
  };
  const auto readArena = [&] {
    std::byte first{};
    engine.executor().read({engine.plan().findBuffer("long_pieces")}, {&first, 1});
  };

  const reference::Table inTwo = logitsAfterPiecesOf(usualRows);
  EXPECT_ERROR(readArena(), "has 0 bytes");
  // cuBLASLt may add in another order, which moves a few inputs to their next int8.
  EXPECT_LT(reference::worstError(logitsAfterPiecesOf(int(prompt.size())), inTwo), 0x1p-5);
  EXPECT_NO_THROW(readArena());
}

class Paged : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Paged, testing::Values("llama", "qwen3_5"),
                         [](const auto &info) { return info.param; });

TEST_P(Paged, ConversationsShareASystemMessageInAPoolTooSmallForThemAll) {
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");
  constexpr int System = 2000, Reply = 100, Pages = 40;
  Model model(folderOf(GetParam()), {.threads = 1, .context = 2176, .slots = 8});
  // The system message fills 31 pages, and each of 8 replies at once takes up to 3 more.
  EXPECT_LE(expectSystemMessageIsShared(model.engine(), model.tokenizer(), 32, System, Reply),
            31 + 8 * 3);

  const Plan &plan = model.engine().plan();
  Engine small(model.device(), plan, model.checkpoints(),
               {2176, 8, Pages, 8 * plan.snapshotBytes(0)}, {.hostSnapshotBytes = 1 << 30});
  EXPECT_EQ(expectSystemMessageIsShared(small, model.tokenizer(), 32, System, Reply), Pages);
  EXPECT_GT(small.pagePool().use().copiedOut, 0U);
}

TEST(ExpertsOnTheCpu, KeepTheirBitsUnderDraftsAndLookahead) {
  Model model(folderOf("qwen3_5_moe"), {.threads = 1,
                                        .context = 256,
                                        .slots = 2,
                                        .cpuExpertLayers = 99,
                                        .draft = {.kind = "prompt-lookup", .most = 7}});
  if (!model.device().target().isCuda())
    GTEST_SKIP() << "this needs a GPU or the emulator";
  ASSERT_TRUE(std::ranges::any_of(model.engine().plan().kernels, &Kernel::onHost));
  const Request request = requestOf({1}, 60, seeded(1));
  expectDraftsChangeNothing(model.engine(), model.tokenizer(), request);
  expectTreesChangeNothing(model.engine(), model.tokenizer(), request, 7);
  expectTailsChangeNothing(model.engine(), model.tokenizer());
  expectLookaheadIsUndone(model.engine());
}

TEST(Logprobs, CostAGpuNoLookaheadAndAreThoseOfTheLogits) {
  Model model(folderOf("llama"), {.threads = 1, .context = 256});
  if (!model.device().target().isCuda())
    GTEST_SKIP() << "this needs a GPU or the emulator";
  constexpr int Reply = 30, Most = kernels::LogprobReport::MostLikeliest;
  const auto run = [&](int likeliest) {
    Request request = traced(requestOf({1}, Reply, seeded(1)));
    request.topLogprobs = likeliest;
    Trace trace;
    const uint64_t before = model.device().driverCalls().at("launches_ahead");
    model.makeScheduler()->complete(request, trace.listener());
    return std::pair(trace.logprobs, model.device().driverCalls().at("launches_ahead") - before);
  };
  const auto [reported, stepsAhead] = run(Most);
  const auto [fromLogits, stepsAheadForMore] = run(Most + 1);
  EXPECT_EQ(stepsAhead, Reply - 1U);
  EXPECT_EQ(stepsAheadForMore, 0U);
  ASSERT_EQ(reported.size(), size_t{Reply} * Most);
  for (int i = 0; i < Reply * Most; ++i)
    EXPECT_NEAR(reported[i], fromLogits.at(i + i / Most), 1e-5);
}

} // namespace
} // namespace mlxcel::engine
