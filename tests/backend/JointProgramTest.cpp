// How a short piece and a decode step share a pass. tests/engine/compiled checks their bits.
#include "runtime/plan/JointProgram.h"
#include "tests/backend/Rig.h"

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

Plan gpuPlan(const std::string &twin, int hostLayers = 0) {
  return planOf(twinGraph(twin),
                {.target = namedTarget("sm_121"), .decodeRows = 8, .cpuExpertLayers = hostLayers});
}

TEST(JointProgram, RunsEachMatmulOnceAndEachAttentionForBothParts) {
  const Plan plan = gpuPlan("llama");
  const JointProgram joint = joinPrograms(plan, 40, 3).value_or(JointProgram());
  std::string kinds, rows;
  for (const JointLaunch &each : joint.launches) {
    kinds += plan.kernels[each.launch.kernel].kind[0];
    rows += "BPS"[int(each.rows)];
  }
  EXPECT_EQ(kinds, "gmaammmmaammmms");
  EXPECT_EQ(rows, "BBPSBBBBPSSSSSS");
}

TEST(JointProgram, NeedsAShortPieceAndAllOfTheModelOnTheGpu) {
  const Plan plan = gpuPlan("qwen3_moe");
  EXPECT_TRUE(joinPrograms(plan, 56, 8));
  EXPECT_FALSE(joinPrograms(plan, 60, 8)); // The library multiplies more rows by bfloat16.
  EXPECT_FALSE(joinPrograms(plan, 40, 9));
  EXPECT_FALSE(joinPrograms(gpuPlan("qwen3_moe", 1), 40, 1));
  EXPECT_FALSE(joinPrograms(planOf(twinGraph("qwen3_moe"), {.target = cpuTarget()}), 40, 1));
}

} // namespace
