// Which launches of a GPU's programs may start before their predecessors finish.
#include "tests/backend/Rig.h"

#include <gmock/gmock.h>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

Plan gpuPlan(const Graph &graph, int hostLayers = 0) {
  return planOf(graph,
                {.target = namedTarget("sm_121"), .decodeRows = 1, .cpuExpertLayers = hostLayers});
}

/// The first letter of each kind of kernel that the GPU runs, with a bar where one may not overlap.
std::string outline(const Plan &plan, const Program &program) {
  std::string letters;
  for (const Launch &launch : program.launches)
    if (const Kernel &kernel = plan.kernels[launch.kernel]; !kernel.onHost) {
      if (!letters.empty() && !launch.overlapsPredecessor)
        letters += '|';
      letters += kernel.kind[0];
    }
  return letters;
}

std::string outline(const Plan &plan, Mode mode) {
  return outline(plan, *plan.find(Entry::Kind::Generate, mode));
}

void expectFullOverlap(const Plan &plan) {
  for (const Program &program : plan.programs)
    EXPECT_THAT(outline(plan, program), testing::MatchesRegex("([a-eg-z]|f+\\|m)+"));
}

TEST(Overlap, JoinsAllOfAFamilysLaunches) {
  for (const std::string &twin : TwinModels) {
    SCOPED_TRACE(twin);
    expectFullOverlap(gpuPlan(twinGraph(twin)));
  }
  expectFullOverlap(gpuPlan(twinGraph("qwen3_5", "mtp")));
  expectFullOverlap(gpuPlan(twinGraph("qwen3", "dflash", "dflash")));
  expectFullOverlap(gpuPlan(twinGraph("qwen3_deep", "dflash", "dflash2")));
  expectFullOverlap(gpuPlan(twinGraph("qwen3_deep", "eagle3", "eagle3")));
  expectFullOverlap(gpuPlan(twinGraph("gemma4", "mtp", "gemma4_assistant")));
}

TEST(Overlap, JoinsHandOversButNotAFetchWithItsReader) {
  for (const char *twin : {"qwen3_5_moe", "granite_moe", "gemma4_moe"}) {
    SCOPED_TRACE(twin);
    const Plan plan = gpuPlan(twinGraph(twin), 99);
    expectFullOverlap(plan);
    EXPECT_THAT(outline(plan, *plan.find(Entry::Kind::Generate, Mode::Prefill, 500)),
                testing::HasSubstr("f|m"));
  }
}

constexpr int64_t Size = 32;

TEST(Overlap, PartsTwoAttentionsOnOneCache) {
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Size);
  ir::State cache = maker.builder.cache("cache", 1, Size);
  const Tensor first = attention(x, x, x, cache);
  maker.builder.sample(attention(first, cache), /*greedy=*/true);
  Rig rig(maker.finish());
  EXPECT_EQ(outline(gpuPlan(rig.graph), Mode::Decode), "a|as");
  EXPECT_EQ(outline(gpuPlan(rig.graph), Mode::Score), "a|a");

  // The second would load its cache before the first had put this step's keys there.
  rig.poison();
  std::mt19937 random(6);
  Sequence sequence;
  for (int step = 0; step < 40; ++step) {
    const std::vector tokens(1 + step % 4, 0);
    rig.setInput("x", randomTable(random, std::ssize(tokens), Size));
    const Table expected = rig.evaluator.run(sequence.rows(tokens));
    ASSERT_TRUE(isClose(rig.decode(sequence, tokens), expected, 8 * Float16Rounding)) << step;
  }
}

TEST(Overlap, GoesByEachProgramsOwnPredecessor) {
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Size);
  ir::State cache = maker.builder.cache("cache", 1, Size);
  append(x, x, cache);
  const Tensor logits = matmul(maker.weight("bf16", 8, Size), x); // Prefill leaves this out.
  maker.builder.output("y", attention(x, cache));
  maker.builder.sample(logits, /*greedy=*/true);
  const Plan plan = gpuPlan(maker.finish());
  EXPECT_EQ(outline(plan, Mode::Decode), "amas");
  EXPECT_EQ(outline(plan, Mode::Prefill), "a|a");
}

TEST(Overlap, WaitsForExpertsThatTheCpuChose) {
  const Graph graph{IrModule::parse(R"(dec.entry @forward {
    %x = dec.input "x" : tensor<?x32xf32>
    %ids, %_ = dec.top_k %x {dec.host} : (tensor<?x32xf32>) -> (tensor<?x1xi32>, tensor<?x1xf32>)
    %w = dec.weight "w" : !dec.weight<8 x 32, "bf16", experts 32>
    %y = dec.matmul %w, %x experts %ids
        : (!dec.weight<8 x 32, "bf16", experts 32>, tensor<?x32xf32>, tensor<?x1xi32>)
        -> tensor<?x8xf32>
    dec.output "y", %y : tensor<?x8xf32>
  })",
                                    "test")};
  EXPECT_EQ(outline(gpuPlan(graph), Mode::Decode), "sr|m");
}

} // namespace
