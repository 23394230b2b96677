// Products that fill a small GPU's shared memory with one row, so that eight need another layout.
// The sizes are chosen for sm_121, which the emulator presents.
#include "passes/Pipeline.h"
#include "tests/backend/Rig.h"

#include <regex>

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

constexpr int MostRows = 8;

Graph product(std::string_view format, int64_t rows, int64_t columns) {
  GraphMaker maker;
  const ir::Tensor x = maker.builder.input("x", columns);
  maker.builder.output("y", matmul(maker.weight(format, rows, columns), x));
  maker.builder.sample(maker.builder.input("unused", 4), /*greedy=*/true);
  return maker.finish();
}

/// As a user would edit a dump.
Graph withWarps(Graph graph, const Target &target, int warps) {
  runPipeline(graph.module, {.target = target});
  const std::string text = std::regex_replace(graph.module.print(), std::regex("warps = 16"),
                                              "warps = " + std::to_string(warps));
  graph.module = IrModule::parse(text, "edited");
  return graph;
}

const Function &productOf(const Plan &plan, int rows) {
  for (const Launch &launch : plan.find(Entry::Kind::Generate, Mode::Decode, rows)->launches)
    if (const Kernel &kernel = plan.kernels[launch.kernel]; kernel.kind == "matvec")
      return plan.functions[kernel.phases.back().function];
  throw std::logic_error("there is no matvec");
}

bool holdsInputs(const Plan &plan, int rows) {
  const std::string &source = plan.modules[productOf(plan, rows).module].source;
  return source.find("HoldsInputs = true") != source.npos;
}

/// Eight rows at once give the right results, and the bits that each gives alone.
void expectRightAndAlike(Rig &rig, Evaluator &evaluator, int64_t columns) {
  std::mt19937 random(1);
  Table x = randomTable(random, MostRows, columns);
  for (size_t i = 0; i < x.values.size(); i += 16)
    x.values[i] = 127.0 / 128; // Then int8 loses nothing.
  const Table unused = evaluator.exchange["unused"] = randomTable(random, MostRows, 4);
  rig.setInput("unused", unused);
  const auto multiply = [&](const Table &input) {
    rig.setInput("x", input);
    rig.run(Mode::Decode, Sequence().rows(std::vector(input.rows(), 0)));
    return rig.output("y", input.rows());
  };
  const Table together = multiply(x);
  evaluator.exchange["x"] = x;
  evaluator.run(Sequence().rows(std::vector(MostRows, 0)));
  EXPECT_TRUE(isClose(together, evaluator.exchange.at("y"), 1024 * Float32Rounding));

  for (const int row : {0, MostRows - 1}) {
    Table input, expected;
    input.append(x[row]);
    expected.append(together[row]);
    EXPECT_TRUE(isIdentical(multiply(input), expected)) << "row " << row;
  }
}

class FullSharedMemory : public testing::Test {
protected:
  void SetUp() override {
    if (!testDevice().target().isCuda())
      GTEST_SKIP() << "the CPU has no shared memory";
  }
};

TEST_F(FullSharedMemory, MovesTheInputsOut) {
  constexpr int64_t Columns = 16384;
  Rig rig(product("bf16", 192, Columns));
  if (rig.plan.target.name == "sm_121") {
    EXPECT_TRUE(holdsInputs(rig.plan, 1));
    EXPECT_FALSE(holdsInputs(rig.plan, MostRows));
  }
  expectRightAndAlike(rig, rig.evaluator, Columns);
}

TEST_F(FullSharedMemory, GivesEachRowAGridOfItsOwn) {
  constexpr int64_t Rows = 2304, Columns = 4096;
  Rig plain(product("q5_k", Rows, Columns));
  Rig rig(withWarps(product("q5_k", Rows, Columns), plain.plan.target, 32));
  if (rig.plan.target.name == "sm_121") {
    const Function &one = productOf(rig.plan, 1), &many = productOf(rig.plan, MostRows);
    EXPECT_EQ(one.threads, 32 * 32);
    EXPECT_EQ(many.grid[0].at(MostRows), one.grid[0].at(1));
    EXPECT_EQ(many.grid[1].at(MostRows), MostRows);
  }
  expectRightAndAlike(rig, plain.evaluator, Columns);
}

} // namespace
