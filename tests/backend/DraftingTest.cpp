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
  maker.builder.output(LogitsBuffer, x);
  maker.builder.pick(x, maker.builder.columnNumbers(4) * 100.0F + maker.builder.token());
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

  rig.setInput("x", tableOf({{1, std::nan(""), 0, 0}}));
  rig.run(Mode::Decode, twoSegments(1, 0));
  EXPECT_THAT(rig.sampled, testing::ElementsAre(kernels::InvalidToken));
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
