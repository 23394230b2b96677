// What a plan tells profiles of each kernel's bytes and arithmetic.
#include "runtime/plan/Stages.h"
#include "tests/backend/Rig.h"

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

Plan planForSmallGpu(GraphMaker &maker) {
  maker.builder.sample(maker.builder.input("unused", 4), /*greedy=*/true);
  return planOf(maker.finish(), {.target = namedTarget("sm_86")});
}

const Program &longPiece(const Plan &plan) {
  return *plan.find(Entry::Kind::Generate, Mode::Prefill, plan.target.prefillRows);
}

TEST(Traffic, GoesToTheLibrarysCallWhenNoEpilogueFollowsIt) {
  GraphMaker maker;
  maker.builder.output("y", matmul(maker.weight("q8_0", 1024, 256), maker.builder.input("x", 256)));
  const Plan plan = planForSmallGpu(maker);
  const std::vector<Stage> stages = stagesOf(plan, longPiece(plan));
  ASSERT_EQ(stages.size(), 2U);
  EXPECT_EQ(std::pair(stages[0].name, stages[0].bytes),
            std::pair(std::string("matvec_stage0"), 0UL));
  EXPECT_EQ(stages[1].name, "matvec_gemm");
  EXPECT_GE(stages[1].bytes, 1024U * 256);
}

TEST(Traffic, CountsTheChosenExpertsAsIntegersUnlessAPieceExpandsThem) {
  GraphMaker maker;
  const ir::TopK routing = topK(maker.builder.input("scores", 8), 2, true);
  maker.builder.output("y", matmulEach(maker.weight("q8_0", 16, 256, 8), routing.ids,
                                       maker.builder.input("x", 256)));
  const Plan plan = planForSmallGpu(maker);
  const auto workIn = [&](const Program &program) {
    return plan.kernels[program.launches.front().kernel].work;
  };
  const Work step = workIn(decodeProgram(plan)), piece = workIn(longPiece(plan));
  EXPECT_EQ(step.expertShare, 0.25);
  EXPECT_EQ(std::pair(step.integerProducts, step.floatProducts), std::pair(2UL * 16 * 256, 0UL));
  EXPECT_EQ(std::pair(piece.integerProducts, piece.floatProducts), std::pair(0UL, 2UL * 16 * 256));
}

} // namespace
