// The ops that drafters choose their tokens with, and whole drafters against twin_drafters.py.
#include "tests/backend/Rig.h"
#include "tests/reference/DraftRound.h"

#include <gmock/gmock.h>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

/// Two sequences' segments in one step.
std::vector<Row> twoSegments(int first, int second) {
  std::vector<Row> rows = rowsOf(std::vector(first, 1), 5, 1);
  std::ranges::copy(rowsOf(std::vector(second, 2), 9, 0), std::back_inserter(rows));
  return rows;
}

TEST(Drafting, TakesTheLargestOfAWideRowAndGathersTheirRows) {
  for (const auto &[width, count] : {std::pair(1025, 32), {20011, 16}}) {
    GraphMaker maker;
    const ir::TopK top = topK(maker.builder.input("x", width) * 2.0F, count, /*softmax=*/false);
    maker.builder.output("ids", toFloat(top.ids));
    maker.builder.output("values", top.values);
    maker.builder.output("floats", gather(maker.weight("bf16", width, 10), top.ids));
    maker.builder.output("codes", gather(maker.weight("q8_0", width, 32), top.ids) + 1.0F);
    maker.builder.sample(maker.builder.input("unused", 4), /*greedy=*/true);
    Rig rig(maker.finish(), {.capacity = {256, 2}});

    // Of so few different values, many tie. One row has its largest in its last columns.
    std::mt19937 random(1);
    Table x = randomTable(random, 3, width);
    for (int column = width - count / 2; column < width; ++column)
      x[1][column] = column;
    rig.setInput("x", x);
    rig.setInput("unused", Table(3, 4));
    rig.run(Mode::Decode, twoSegments(2, 1));
    rig.evaluator.run(twoSegments(2, 1));
    for (const char *name : {"ids", "values", "floats"})
      EXPECT_TRUE(isIdentical(rig.output(name, 3), rig.evaluator.exchange.at(name))) << name;
    EXPECT_TRUE(
        isClose(rig.output("codes", 3), rig.evaluator.exchange.at("codes"), 4 * Float32Rounding));
  }
}

TEST(Drafting, ReadsEarlierRowsOfItsOwnSegmentAndPicksAmongTokens) {
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 4);
  const Tensor best = argMax(x, 2);
  maker.builder.output("earlier", earlierRow(x, 2));
  maker.builder.output("best", best);
  maker.builder.output("looked up", lookup(x, earlierRow(best, 1), 2));
  maker.builder.output(LogitsBuffer, x + 0.0F);
  maker.builder.propose(x, maker.builder.columnNumbers(4) * 100.0F + maker.builder.token());
  Rig rig(maker.finish(), {.capacity = {256, 2}});

  const auto tableOf = [](const std::vector<std::vector<double>> &rows) {
    Table table;
    for (const std::vector<double> &row : rows)
      table.append(row);
    return table;
  };
  rig.setInput("x",
               tableOf({{1, 2, 4, 3}, {6, 5, 7, 8}, {9, 9, 0, 1}, {2, 3, 1, 1}, {5, 4, 7, 6}}));
  rig.run(Mode::Decode, twoSegments(3, 2));
  EXPECT_EQ(rig.output("earlier", 5),
            tableOf({{0, 0, 0, 0}, {0, 0, 0, 0}, {1, 2, 4, 3}, {0, 0, 0, 0}, {0, 0, 0, 0}}));
  EXPECT_EQ(rig.output("best", 5), tableOf({{1, 0}, {0, 1}, {0, 1}, {1, 0}, {0, 0}}));
  EXPECT_EQ(rig.output("looked up", 5),
            tableOf({{1, 2, 1, 2}, {7, 8, 6, 5}, {9, 9, 0, 1}, {2, 3, 2, 3}, {7, 6, 5, 4}}));
  EXPECT_THAT(rig.sampled, testing::ElementsAre(201, 301, 1, 102, 202));

  rig.evaluator.run(twoSegments(3, 2));
  EXPECT_EQ(rig.output(DraftProposalsBuffer, 5), rig.evaluator.exchange.at(DraftProposalsBuffer));

  rig.setInput("x", tableOf({{1, std::nan(""), 0, 0}}));
  rig.run(Mode::Decode, twoSegments(1, 0));
  EXPECT_THAT(rig.sampled, testing::ElementsAre(kernels::InvalidToken));
}

/// The drafter's row lies at another position than the model's, as it does in its own cache.
TEST(Drafting, ProposesTheModelsOwnDrawAndThenTheNextBestScores) {
  constexpr int Vocabulary = 40000, Known = 7;
  GraphMaker maker;
  maker.builder.sample(maker.builder.input("x", Vocabulary));
  {
    ir::Builder drafter(maker.module, DraftEntry);
    drafter.propose(drafter.input("x", Vocabulary));
  }
  Rig rig(maker.finish());
  std::mt19937 random(1);
  const Table logits = randomTable(random, 1, Vocabulary, 8);
  rig.setInput("x", logits);
  const std::vector<int> text = randomTokens(random, Known + 1, Vocabulary);
  rig.writeState(SamplerTokensBuffer, 0, std::as_bytes(std::span(text)));

  for (uint64_t seed = 0; seed < 6; ++seed) {
    const bool isFiltered = seed % 2;
    const kernels::SamplerSettings settings{
        .seed = seed, .temperature = 0.8F, .topP = isFiltered ? 0.6F : 1, .repetitionPenalty = 1};
    rig.writeState(SamplerSettingsBuffer, 0, std::as_bytes(std::span(&settings, 1)));
    rig.run(Mode::Decode, StepBuilder().add({.position = Known}, text.back()).step());
    const int drawn = rig.sampled[0];
    rig.run(Mode::Decode, StepBuilder().add({.position = 2}, 0).foreseeing({Known, Known}).step(),
            DraftEntry);
    EXPECT_THAT(rig.sampled, testing::ElementsAre(drawn));

    Table scores = logits;
    for (int token = 0; token < Vocabulary; ++token)
      scores[0][token] = logits[0][token] / 0.8 + kernels::gumbel(seed, Known, token);
    const Table got = rig.output(DraftProposalsBuffer, 1), expected = proposals(scores, nullptr);
    EXPECT_EQ(got[0][0], drawn);
    for (int rank = 1; rank < kernels::Proposal::Count && !isFiltered; ++rank) {
      EXPECT_EQ(got[0][rank], expected[0][rank]);
      EXPECT_NEAR(got[0][4 + rank] - got[0][4], expected[0][4 + rank] - expected[0][4], 1e-3);
    }
  }
}

TEST(Drafting, ExtendsACutHeadToTheRecentTokensOfItsSequence) {
  constexpr int Vocabulary = 9001, Cut = 64, Known = kernels::RecentTokens + 50;
  for (const auto &[format, width] : {std::pair("bf16", 70), {"q6_k", 256}}) {
    GraphMaker maker;
    const Tensor x = maker.builder.input("x", width);
    maker.builder.propose(
        extendHead(maker.builder.input("first", Cut), maker.weight(format, Vocabulary, width), x));
    Rig rig(maker.finish(), {.capacity = {kernels::RecentTokens + 128, 2}});
    std::mt19937 random(1);
    rig.setInput("x", randomTable(random, 1, width));
    rig.setInput("first", randomTable(random, 1, Cut));
    std::vector<int> text = randomTokens(random, Known + 20, Vocabulary);
    text[Known - 1] = Vocabulary - 1;
    rig.writeState(SamplerTokensBuffer, 1, std::as_bytes(std::span(text)));
    rig.evaluator.recentTokens.assign(text.begin() + 50, text.begin() + Known);

    Table got =
        rig.run(Mode::Decode, StepBuilder().add({.slot = 1}, 0).foreseeing({Known, Known}).step());
    Table expected = rig.evaluator.run(rowsOf(std::vector{0}, 0, 1));
    for (Table *table : {&got, &expected})
      std::ranges::replace(table->values, -INFINITY, -9.0);
    EXPECT_TRUE(isClose(got, expected, 64 * Float32Rounding)) << format;
  }
}

/// Tuning sees only the plain plan. A drafter has some of the model's kernels store more.
TEST(Drafting, LeavesATunedModelItsTilesAndItsBits) {
  for (const auto &[model, kind, drafter] : {std::array<std::string, 3>{"qwen3_5", "mtp", ""},
                                             {"qwen3_deep", "eagle3", "eagle3"},
                                             {"qwen3_deep", "dflash", "dflash2"},
                                             {"gemma4", "mtp", "gemma4_assistant"}}) {
    RigOptions options{.prefillRows = 32, .decodeRows = 1};
    for (const Kernel &kernel :
         planOf(twinGraph(model), {.target = testDevice().target(), .decodeRows = 1}).kernels)
      if (!kernel.candidates.empty())
        options.tuned[kernel.key] = kernel.candidates.back();

    const auto run = [&](Graph graph) {
      Rig rig(std::move(graph), options);
      std::vector<Tiles> tiles;
      for (const Launch &launch : rig.plan.find(Entry::Kind::Generate, Mode::Decode)->launches)
        if (const Kernel &kernel = rig.plan.kernels[launch.kernel];
            options.tuned.contains(kernel.key) && !kernel.tiles.empty())
          tiles.push_back(kernel.tiles);
      std::mt19937 random(1);
      Sequence sequence;
      rig.prefill(sequence, randomTokens(random, 20, 30));
      return std::pair(tiles, rig.decode(sequence, std::vector{3}));
    };
    const auto [plainTiles, plain] = run(twinGraph(model));
    const auto [tiles, logits] = run(twinGraph(model, kind, drafter));
    EXPECT_EQ(tiles, plainTiles) << model << ' ' << kind;
    EXPECT_TRUE(isIdentical(logits, plain)) << model << ' ' << kind;
    if (isSparing())
      return;
  }
}

void expectTheTwinsDrafts(const std::string &kind, const std::string &name) {
  const Twin twin = loadTwin(name);
  Rig rig(twinGraph("qwen3_deep", kind, name), {.prefillRows = 32});
  const auto mask = rig.plan.properties.find(DraftMaskProperty);
  ASSERT_FALSE(twin.drafts.empty());
  for (const auto &[anchor, drafts] : twin.drafts)
    EXPECT_EQ(draftsAfter(rig, std::span(twin.tokens).first(anchor + 1), int(drafts.size()),
                          mask == rig.plan.properties.end() ? std::nullopt
                                                            : std::optional<int>(mask->second)),
              drafts)
        << "after position " << anchor;
}

TEST(Drafting, Eagle3ProposesWhatItsTwinDoes) { expectTheTwinsDrafts("eagle3", "eagle3"); }

TEST(Drafting, Eagle3WithFurtherNormsAndLayersProposesWhatItsTwinDoes) {
  if (isSparing())
    GTEST_SKIP() << "set MLXCEL_TEST_THOROUGH=1";
  expectTheTwinsDrafts("eagle3", "eagle3_specforge");
  expectTheTwinsDrafts("eagle3", "eagle3_speculators");
}

TEST(Drafting, DFlash2ProposesWhatItsTwinDoes) { expectTheTwinsDrafts("dflash", "dflash2"); }

} // namespace
