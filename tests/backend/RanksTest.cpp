// The plans of a model that is split among ranks. tests/engine/compiled runs them.
#include "ir/IndexMaps.h"
#include "runtime/plan/Stages.h"
#include "runtime/ranks/Agreement.h"
#include "tests/backend/Rig.h"

#include "mlir/IR/MLIRContext.h"

#include <gtest/gtest.h>

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

Plan planOfRank(const Graph &graph, int rank, int ranks) {
  return planOf(graph,
                {.target = namedTarget("sm_121"), .decodeRows = 1, .rank = rank, .ranks = ranks});
}

TEST(Ranks, EveryFamilysPlansAreAlikeAndReadLess) {
  for (const std::string &twin : TwinModels) {
    const Graph graph = twinGraph(twin);
    const Plan whole = planOfRank(graph, 0, 1);
    for (const int ranks : {2, 3, 4}) {
      const Plan first = planOfRank(graph, 0, ranks), last = planOfRank(graph, ranks - 1, ranks);
      EXPECT_EQ(ranks::outlineOf(first), ranks::outlineOf(last)) << twin << " among " << ranks;
      if (ranks == 2)
        EXPECT_LT(tokenBytes(first, decodeProgram(first)), tokenBytes(whole, decodeProgram(whole)))
            << twin;
    }
  }
}

TEST(Ranks, RoutedAndSharedExpertsTakeOneCollective) {
  const Plan plan = planOfRank(twinGraph("qwen3_5_moe"), 0, 2);
  // Two layers of a mixer and experts, and the head.
  EXPECT_EQ(std::ranges::count_if(decodeProgram(plan).launches, &Launch::is<Launch::Collect>), 5);
}

TEST(Ranks, AnyRunsOfColumnsGetAnIndexMap) {
  mlir::MLIRContext context;
  const mlir::AffineExpr column = mlir::getAffineDimExpr(0, &context);
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const int64_t unit = 1 + int64_t(random() % 16), stride = int64_t(random() % 3);
    std::vector<int64_t> table;
    for (auto runs = 1 + random() % 6; runs > 0; --runs)
      for (int64_t start = int64_t(random() % 500), left = unit * int64_t(1 + random() % 2);
           left > 0; --left, start += stride)
        table.push_back(start);
    const mlir::AffineExpr map = dec::fit(table, column);
    ASSERT_TRUE(map);
    for (int64_t at = 0; at < std::ssize(table); ++at)
      ASSERT_EQ(dec::evaluate(map, at), table[at]) << "round " << round;
    map.walk([](mlir::AffineExpr part) {
      auto constant = mlir::dyn_cast<mlir::AffineConstantExpr>(part);
      EXPECT_TRUE(!constant || constant.getValue() >= 0);
    });
  }
}

} // namespace
