// Drafters on compiled kernels, on the device of FamiliesTest.cpp.
#include "runtime/engine/Model.h"
#include "runtime/engine/drafting/ModelDrafter.h"
#include "runtime/engine/drafting/NetworkDrafter.h"
#include "runtime/plan/Executor.h"
#include "tests/engine/Promises.h"
#include "tests/engine/compiled/Twins.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

#include <numeric>

namespace mlxcel::engine {
namespace {

using reference::loadTwin;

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
  std::vector<Guess> propose(std::span<const DraftRequest> requests) override {
    if (requests[0].context.tokens.size() < silentUntil)
      return std::vector<Guess>(requests.size());
    if (silentUntil) // The bias that led to this text would lead the drafts too.
      watched.setSampler(requests[0].context.sequence, {}, 0);
    std::vector<Guess> drafts = NetworkDrafter::propose(requests);
    for (size_t index = 0; index < requests.size(); ++index) {
      const std::span text = requests[index].context.tokens;
      for (const Guess::Node &node : drafts[index].nodes)
        guesses[Tokens(text.begin(), text.end())].push_back(node.token);
      cached.push_back(watched.cursor(requests[index].context.sequence).drafted + 1 - text.size());
    }
    if (logits.empty() && !drafts[0].nodes.empty()) {
      const Plan &plan = watched.plan();
      const int scores = plan.findBuffer(DraftScoresBuffer);
      const int buffer = scores >= 0 ? scores : plan.findBuffer(LogitsBuffer);
      logits.resize(plan.buffers[buffer].rowBytes / sizeof(float));
      watched.executor().read({buffer}, std::as_writable_bytes(std::span(logits)));
    }
    return drafts;
  }
  std::optional<DraftOrder> orderAhead(std::span<const DraftRequest> requests) override {
    return draftsAhead ? NetworkDrafter::orderAhead(requests) : std::nullopt;
  }

  Engine &watched;
  bool draftsAhead = false;
  size_t restsUntil = 0, silentUntil = 0; // Lengths of text. Only a rest lets steps look ahead.
  std::map<Tokens, Drafts> guesses;
  std::vector<int> cached; // Its cache's length at each guess, less the model's.
  std::vector<float> logits;
};

/// One whose tokens all came long ago, so that a cut head is taken throughout.
Tokens familiarText(Model &model, int seed) {
  Tokens everyToken(model.engine().vocabulary());
  std::iota(everyToken.begin(), everyToken.end(), 0);
  return everyToken + randomTokens(64 + seed, seed);
}

TEST_P(Network, DraftsAlikeAloneAndInABatch) {
  const auto &[name, drafter] = GetParam();
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), 3, false};
  Model model(folderOf(name), {.threads = 1, .context = 1280, .slots = 4, .draft = draft});
  const auto guessesFor = [&](bool together) {
    WatchedNetwork network(model.engine());
    Scheduler scheduler(model.engine(), model.tokenizer(),
                        {{.enabled = false}, &network, *draft.most, false});
    for (int index = 0; index < 4; ++index) {
      scheduler.submit(requestOf(familiarText(model, index), 6 + 2 * index), {});
      if (!together)
        scheduler.drain();
    }
    scheduler.drain();
    return network.guesses;
  };
  const std::map<Tokens, Drafts> alone = guessesFor(false);
  // In the batch, nothing is drafted while the others' prompts are read.
  const std::map<Tokens, Drafts> together = guessesFor(true);
  int compared = 0;
  for (const auto &[text, drafts] : together)
    if (alone.contains(text)) {
      EXPECT_EQ(drafts, alone.at(text));
      ++compared;
    }
  EXPECT_GE(compared, 8);
}

/// Has the right token among the runners-up now and then, so that paths leave the first.
struct LuckyNetwork : WatchedNetwork {
  LuckyNetwork(Engine &engine, std::vector<Tokens> texts)
      : WatchedNetwork(engine), texts(std::move(texts)) {}

  std::vector<Guess> propose(std::span<const DraftRequest> requests) override {
    std::vector<Guess> made = WatchedNetwork::propose(requests);
    for (size_t index = 0; index < requests.size(); ++index) {
      const DraftContext &context = requests[index].context;
      const std::span rest = std::span(textOf(context, texts)).subspan(context.tokens.size());
      made[index].addChain(rest.first(std::min(rest.size(), context.tokens.size() % 4)),
                           Guess::Source::StrongCopy, 2);
    }
    return made;
  }

  std::vector<Tokens> texts;
};

TEST_P(Network, DraftsInOneGraphARoundWhatItDraftsStepByStep) {
  const auto &[name, drafter] = GetParam();
  constexpr int Drafts = 7, Reply = 40;
  const DraftOptions draft{"", drafter.empty() ? "" : folderOf(drafter), Drafts, false};
  Model model(folderOf(name), {.threads = 1, .context = 256, .slots = 2, .draft = draft});
  if (!model.device().target().isCuda())
    GTEST_SKIP() << "this needs a GPU or the emulator";

  const std::vector<Request> requests = {
      traced(requestOf(familiarText(model, 1), Reply)),
      traced(requestOf(familiarText(model, 2), Reply / 2, seeded(1)))};
  std::vector<Trace> plain;
  std::vector<Tokens> texts;
  for (const Request &request : requests) {
    plain.push_back(traceCold(model.engine(), model.tokenizer(), request));
    texts.push_back(request.prompt.tokens + plain.back().completion.tokens);
  }

  std::vector<std::map<std::string, uint64_t>> calls; // After each round of the first request.
  const auto guessesFor = [&](bool draftsAhead) {
    LuckyNetwork network(model.engine(), texts);
    network.draftsAhead = draftsAhead;
    network.logits = {0}; // So that it reads none.
    Scheduler scheduler(model.engine(), model.tokenizer(),
                        {{.enabled = false}, &network, Drafts, false});
    std::vector<Trace> drafted(2);
    Listener first = drafted[0].listener();
    calls.clear();
    first.onRound = [&](double) { calls.push_back(model.device().driverCalls()); };
    scheduler.submit(requests[0], first);
    scheduler.submit(requests[1], drafted[1].listener());
    scheduler.drain();
    for (const int index : {0, 1}) {
      expectSame(drafted[index], plain[index]);
      EXPECT_GT(drafted[index].completion.draftsAccepted, 3);
    }
    // Step by step, it drafts less deep near a reply's end.
    std::erase_if(network.guesses, [&](const auto &guess) {
      return guess.first.size() + Drafts > textOf({.tokens = guess.first}, texts).size();
    });
    return network.guesses;
  };
  const auto stepByStep = guessesFor(false);
  EXPECT_GE(stepByStep.size(), 8);
  EXPECT_EQ(guessesFor(true), stepByStep);
  for (size_t round = 1; round < calls.size(); ++round)
    for (const auto &[call, count] :
         {std::pair("graph_launches", 1), {"host_syncs", 1}, {"kernel_launches", 0}})
      EXPECT_EQ(calls[round].at(call) - calls[round - 1].at(call), count)
          << call << ", round " << round;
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
    Scheduler scheduler(engine, model.tokenizer(), {{}, &rested, 2, false, false});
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
  Scheduler(engine, model.tokenizer(), {{.enabled = false}, &piecewise, 2, false, false})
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

/// Forgets the request, and so its sampler.
struct GreedyModelDrafter : ModelDrafter {
  using ModelDrafter::ModelDrafter;

  std::vector<Guess> propose(std::span<const DraftRequest> requests) override {
    DraftRequest request = requests.front();
    request.context.request = nullptr;
    return ModelDrafter::propose({&request, 1});
  }
};

TEST(Drafters, ThatAreUnsureGainFromTreesAndFromKeyedDraws) {
  reference::Synthetic perturbed = loadTwin("llama").checkpoint;
  for (auto &[name, tensor] : perturbed.tensors) {
    const auto factors =
        reference::drawValues(name + " noise", std::ssize(tensor.values), 1, 0.25F);
    std::ranges::transform(tensor.values, factors, tensor.values.begin(), std::multiplies());
  }
  const LoadOptions options{.threads = 1, .context = 512, .draft = {"prompt-lookup", "", 15}};
  Model model(folderOf("llama"), options), copy(perturbed.writeFolder()->path().string(), options);
  const auto small = [&] {
    return std::make_unique<Engine>(copy.device(), copy.engine().plan(), copy.checkpoints(),
                                    Capacity{512, 1});
  };
  ModelDrafter keyed(small());
  GreedyModelDrafter greedy(small());

  const auto tokensARound = [&](Drafter &drafter, float temperature, bool isTree) {
    // A tree of 15 drafts is 6 deep.
    Scheduler scheduler(model.engine(), model.tokenizer(),
                        {{}, &drafter, isTree ? 15 : 6, false, isTree});
    int rounds = 0, tokens = 0;
    for (uint64_t seed = 0; seed < 8; ++seed)
      tokens += scheduler
                    .complete(requestOf(randomTokens(9, seed), 48,
                                        {.temperature = temperature, .seed = seed}),
                              {.onRound = [&](double) { ++rounds; }})
                    .draftsAccepted;
    const double rate = 1 + double(tokens) / rounds;
    fmt::print("{:.2f} tokens a round at temperature {}, {}, {}\n", rate, temperature,
               isTree ? "tree" : "chain", &drafter == &keyed ? "keyed" : "greedy");
    return rate;
  };
  EXPECT_GT(tokensARound(keyed, 0, true), 1.1 * tokensARound(keyed, 0, false));
  const double chain = tokensARound(keyed, 0.8F, false);
  EXPECT_GT(tokensARound(keyed, 0.8F, true), 1.1 * chain);
  EXPECT_GT(chain, 1.3 * tokensARound(greedy, 0.8F, false));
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
