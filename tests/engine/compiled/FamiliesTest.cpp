// The engine's promises on compiled kernels, for a tiny model of each family. They run on a GPU
// where there is one, and on the emulator when MLXCEL_CUDA_LIBRARY names it.
#include "runtime/engine/Model.h"
#include "runtime/engine/drafting/NetworkDrafter.h"
#include "runtime/plan/Executor.h"
#include "runtime/support/Environment.h"
#include "tests/engine/Promises.h"
#include "tests/reference/Synthetic.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel::engine {
namespace {

using reference::loadTwin;

std::string folderOf(const std::string &twin) {
  return loadTwin(twin).checkpoint.writeFolder()->path();
}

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

struct Pairing {
  std::string model, drafter;
};

class Network : public testing::TestWithParam<Pairing> {};

INSTANTIATE_TEST_SUITE_P(, Network,
                         testing::Values(Pairing{"qwen3_5", ""}, Pairing{"qwen3_5", "dflash"},
                                         Pairing{"gemma4", "gemma4_assistant"},
                                         Pairing{"qwen3_deep", "eagle3"},
                                         Pairing{"qwen3_deep", "dflash2"}),
                         [](const auto &info) { return info.param.model + info.param.drafter; });

TEST_P(Network, IsFoundUnaskedAndDraftsAfterBatchesAndReuse) {
  const auto &[name, drafter] = GetParam();
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), 3, false};
  Model model(folderOf(name), {.threads = 1, .context = 1280, .slots = 2, .draft = draft});
  ScopedEnvironment environment;
  environment.set("MLXCEL_SDPA_DETERMINISTIC", "1");

  Conversation chat(1), side(50);
  const std::vector<Request> requests{chat.nextTurn(30), side.nextTurn(5), chat.nextTurn(20)};
  std::vector<Trace> plain, drafted(3);
  plain.reserve(requests.size());
  for (const Request &request : requests)
    plain.push_back(traceCold(model.engine(), model.tokenizer(), request));

  const std::unique_ptr<Scheduler> scheduler = model.makeScheduler();
  scheduler->submit(requests[0], drafted[0].listener());
  scheduler->submit(requests[1], drafted[1].listener());
  scheduler->drain();
  scheduler->complete(requests[2], drafted[2].listener());
  for (size_t index = 0; index < requests.size(); ++index)
    expectSame(drafted[index], plain[index]);
  // A hole in the drafter's cache would give NaN, and so no drafts.
  EXPECT_GT(drafted[0].completion.draftsProposed, 10);
  EXPECT_GT(drafted[2].completion.draftsProposed, 10);
}

/// Notes each guess, and its logits after the first.
struct WatchedNetwork : NetworkDrafter {
  explicit WatchedNetwork(Engine &engine) : NetworkDrafter(engine), watched(engine) {}

  Outlook outlook(const DraftContext &context) const override {
    return context.tokens.size() < restsUntil ? Outlook::None : Outlook::Strong;
  }
  std::vector<Drafts> propose(std::span<const DraftRequest> requests) override {
    if (requests[0].context.tokens.size() < silentUntil)
      return std::vector<Drafts>(requests.size());
    std::vector<Drafts> drafts = NetworkDrafter::propose(requests);
    for (size_t index = 0; index < requests.size(); ++index) {
      const std::span text = requests[index].context.tokens;
      guesses[Tokens(text.begin(), text.end())] = drafts[index];
      cached.push_back(watched.cursor(requests[index].context.sequence).drafted + 1 - text.size());
    }
    if (logits.empty() && !drafts[0].empty()) {
      const Plan &plan = watched.plan();
      const int scores = plan.findBuffer(DraftScoresBuffer);
      const int buffer = scores >= 0 ? scores : plan.findBuffer(LogitsBuffer);
      logits.resize(plan.buffers[buffer].rowBytes / sizeof(float));
      watched.executor().read({buffer}, std::as_writable_bytes(std::span(logits)));
    }
    return drafts;
  }

  Engine &watched;
  size_t restsUntil = 0, silentUntil = 0; // Lengths of text. Only a rest lets steps look ahead.
  std::map<Tokens, Drafts> guesses;
  std::vector<int> cached; // Its cache's length at each guess, less the model's.
  std::vector<float> logits;
};

TEST_P(Network, DraftsAlikeAloneAndInABatch) {
  const auto &[name, drafter] = GetParam();
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), 3, false};
  Model model(folderOf(name), {.threads = 1, .context = 1280, .slots = 4, .draft = draft});
  const auto guessesFor = [&](bool together) {
    WatchedNetwork network(model.engine());
    Scheduler scheduler(model.engine(), model.tokenizer(),
                        {{.enabled = false}, &network, *draft.most, false});
    for (int index = 0; index < 4; ++index) {
      scheduler.submit(requestOf(randomTokens(2 + index % 3, index), 6 + 2 * index), {});
      if (!together)
        scheduler.drain();
    }
    scheduler.drain();
    return network.guesses;
  };
  const std::map<Tokens, Drafts> alone = guessesFor(false);
  EXPECT_GE(alone.size(), 8);
  EXPECT_EQ(guessesFor(true), alone);
}

/// More rows than it can put off, from two sequences in turn, and then a reply that is reused.
TEST_P(Network, MissesNoTokenThatWasMadeWithoutIt) {
  const auto &[name, drafter] = GetParam();
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), 2, false};
  Model model(folderOf(name), {.threads = 1, .context = 1280, .slots = 2, .draft = draft});
  Engine &engine = model.engine();
  const int kept = engine.plan().mostRows(Entry::Kind::DraftContext, Mode::Prefill) / 2;
  const int rest = model.device().target().isCuda() ? 20 : kept / 2 + 20;
  const Tokens prompt = randomTokens(3, 1);

  WatchedNetwork rested(engine), piecewise(engine);
  rested.restsUntil = prompt.size() + rest;
  Trace reply;
  {
    Scheduler scheduler(engine, model.tokenizer(), {{}, &rested, 2, false});
    scheduler.submit(requestOf(prompt, rest + 4), reply.listener());
    scheduler.submit(requestOf(randomTokens(2, 2), rest), {});
    scheduler.drain();
    rested.restsUntil = 0;
    EXPECT_GT(
        scheduler.complete(requestOf(prompt + reply.completion.tokens + Tokens{1}, 3)).cachedTokens,
        rest);
  }
  if (kept > 0)
    EXPECT_THAT(rested.cached, testing::AllOf(testing::SizeIs(testing::Ge(2)), testing::Each(0)));

  // The text of its first guess, read as a prompt. The bias makes it go on alike.
  const Tokens &text = rested.guesses.begin()->first;
  piecewise.silentUntil = text.size();
  Scheduler(engine, model.tokenizer(), {{.enabled = false}, &piecewise, 2, false})
      .complete(
          requestOf(Tokens(text.begin(), text.end() - 1), 4, {.logitBias = {{text.back(), 100}}}));
  ASSERT_EQ(piecewise.guesses.begin()->first, text);
  double difference = 0, size = 0;
  ASSERT_EQ(rested.logits.size(), piecewise.logits.size());
  for (size_t token = 0; token < rested.logits.size(); ++token) {
    difference += std::pow(rested.logits[token] - piecewise.logits[token], 2);
    size += std::pow(rested.logits[token], 2);
  }
  EXPECT_LT(std::sqrt(difference / size), 0.03);
}

TEST_P(Network, DraftsAlikeAfterAPieceThatJoinedItsStep) {
  const auto &[name, drafter] = GetParam();
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), 3, false};
  Model model(folderOf(name), {.threads = 1, .context = 1280, .draft = draft});
  Engine &engine = model.engine();
  ASSERT_EQ(engine.canJoin(40, 5), model.device().target().isCuda());

  const auto draftLogits = [&](bool isApart) {
    WatchedNetwork watcher(engine);
    Request request = requestOf(randomTokens(45, 1), 4);
    request.prompt.boundaries = {40};
    if (isApart)
      request.scoreFrom = 45;
    Scheduler(engine, model.tokenizer(),
              {.prefixes = {.enabled = false}, .drafter = &watcher, .adaptiveDrafts = false})
        .complete(request);
    return watcher.logits;
  };
  EXPECT_THAT(draftLogits(false),
              testing::AllOf(testing::Not(testing::IsEmpty()), draftLogits(true)));
}

TEST(Drafters, WithAWindowLeaveAPromptsCutsAlone) {
  const auto cutsWith = [](const DraftOptions &draft) {
    Model model(folderOf("qwen3_deep"), {.threads = 1, .context = 256, .draft = draft});
    const Prompt prompt{randomTokens(100, 1), {20, 40, 70}};
    return model.engine().planPrefill(prompt).cuts();
  };
  EXPECT_EQ(cutsWith({"", folderOf("dflash_sliding"), 1}), cutsWith({"none"}));
}

TEST(Drafters, ThatDoNotFitAreRefused) {
  EXPECT_ERROR(Model(folderOf("llama"), {.draft = {"mtp"}}), "has no MTP head");
  EXPECT_ERROR(Model(folderOf("llama"), {.draft = {"dflash"}}), "--draft-model");
  reference::Synthetic wider = loadTwin("gemma4_assistant").checkpoint;
  wider.patch(R"({"backbone_hidden_size": 4096})");
  EXPECT_ERROR(Model(folderOf("gemma4"), {.draft = {"mtp", wider.writeFolder()->path()}}), "4096");
}

} // namespace
} // namespace mlxcel::engine
