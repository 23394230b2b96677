// Experts on the CPU, in a GPU's plan.
#include "runtime/plan/Placement.h"
#include "tests/backend/Rig.h"

#include <gmock/gmock.h>

#include <algorithm>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

Plan planWith(const std::string &twin, int hostLayers) {
  return planOf(twinGraph(twin),
                {.target = namedTarget("sm_89"), .decodeRows = 1, .cpuExpertLayers = hostLayers});
}

/// A letter a launch: send, host, receive, fetch, or a dot for the GPU's own.
std::string outline(const Plan &plan, Mode mode, int rows) {
  std::string letters;
  for (const Launch &launch : plan.find(Entry::Kind::Generate, mode, rows)->launches) {
    const Kernel &kernel = plan.kernels[launch.kernel];
    letters += kernel.onHost ? 'h' : kernel.category == HandOverCategory ? kernel.kind[0] : '.';
  }
  return letters;
}

TEST(Placement, LayerIsOneTripBesideTheSharedExpert) {
  for (const char *twin : {"qwen3_5_moe", "granite_moe", "gemma4_moe"}) {
    const Plan plan = planWith(twin, 99);
    EXPECT_THAT(outline(plan, Mode::Decode, 1), testing::MatchesRegex(R"((\.+shh\.r){2}\.+)"));
    EXPECT_THAT(outline(plan, Mode::Score, 2), testing::MatchesRegex(R"((\.+shh\.r){2}\.+)"));
    EXPECT_THAT(outline(plan, Mode::Score, 500), testing::MatchesRegex(R"(\.+(f+\.+){4})"));
    for (const Buffer &buffer : plan.buffers)
      EXPECT_TRUE(buffer.kind != Buffer::Kind::Weight ||
                  buffer.onHost == (buffer.slice.experts > 1))
          << buffer.name;
  }
}

TEST(Placement, AsFewLayersLeaveAsFreeTheBytes) {
  const Plan plan = planWith("qwen3_5_moe", 1);
  EXPECT_THAT(outline(plan, Mode::Decode, 1), testing::MatchesRegex(R"(\.+shh\.r\.+)"));
  uint64_t layerBytes = 0;
  for (const Buffer &buffer : plan.buffers)
    layerBytes += buffer.slice.experts > 1 && !buffer.onHost ? buffer.bytes : 0;

  const Plan resident = planWith("qwen3_5_moe", 0);
  EXPECT_EQ(layersToOffload(resident, 0, layerBytes), 1);
  EXPECT_EQ(layersToOffload(resident, 0, layerBytes + 1), 2);
  EXPECT_EQ(layersToOffload(plan, 1, 9 * layerBytes), 1);
  EXPECT_EQ(layersToOffload(planWith("llama", 0), 0, 1), 0);
}

/// An MLP's matrices are large enough for threads to share the input, and to prefetch by windows.
TEST(Placement, WideInputAndFarPrefetchMatchTheEvaluator) {
  if (testDevice().target().isCuda())
    GTEST_SKIP() << "this is about the CPU's kernels";
  constexpr int64_t Width = 8192;
  GraphMaker maker;
  maker.builder.sample(matmul(maker.weight("q8_0", 2000, Width), maker.builder.input("x", Width)),
                       /*greedy=*/true);
  Graph graph = maker.finish();
  const Kernel kernel = planOf(graph, {.target = testDevice().target()}).kernels.front();
  const auto far = std::ranges::find(kernel.candidates, 32768,
                                     [](const Tiles &tiles) { return tiles.at("prefetch"); });
  ASSERT_NE(far, kernel.candidates.end());
  Rig rig(std::move(graph), {.tuned = {{kernel.key, *far}}});
  ASSERT_EQ(rig.plan.kernels.front().tiles, *far);
  std::mt19937 random(1);
  rig.setInput("x", randomTable(random, 3, Width));
  const std::vector<Row> rows = rowsOf(std::vector(3, 0));
  EXPECT_TRUE(isClose(rig.run(Mode::Decode, rows), rig.evaluator.run(rows), 4 * Int8Rounding));
}

/// Rows and columns that fill no tile on either side, and every size of field.
TEST(Placement, HandedOverAndFetchedExpertsMatchTheEvaluator) {
  if (!testDevice().target().isCuda())
    GTEST_SKIP() << "this needs a GPU or the emulator";
  constexpr int64_t Experts = 5, Chosen = 2, Width = 256;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Width);
  const ir::TopK routing = topK(maker.builder.input("scores", Experts), Chosen, true);
  const auto each = [&](const char *format, int64_t rows) {
    return matmulEach(maker.weight(format, rows, Width, Experts), routing.ids, x);
  };
  const auto summed = [&](const char *format, Tensor hidden) {
    return matmulSummed(maker.weight(format, 75, hidden.width() / Chosen, Experts), routing.ids,
                        hidden);
  };
  maker.builder.output("quantised", summed("q5_1", each("q3_k", 160) + each("q6_k", 160)));
  maker.builder.sample(summed("f32", each("bf16", 27)), /*greedy=*/true);
  Rig rig(maker.finish(), {.cpuExpertLayers = 1});

  std::mt19937 random(5);
  for (const auto &[mode, count] :
       {std::pair(Mode::Decode, 3), {Mode::Score, 20}, {Mode::Score, 21}, {Mode::Decode, 1}}) {
    Table scores(count, Experts);
    for (double &score : scores.values)
      score = static_cast<float>(random()) / 0x1p32;
    rig.setInput("scores", scores);
    rig.setInput("x", randomTable(random, count, Width));
    const std::vector<Row> rows = rowsOf(std::vector(count, 0));
    EXPECT_TRUE(isClose(rig.run(mode, rows), rig.evaluator.run(rows), 4 * BFloat16Rounding));
    EXPECT_TRUE(isClose(rig.output("quantised", count), rig.evaluator.exchange.at("quantised"),
                        4 * Int8Rounding));
  }
}

} // namespace
