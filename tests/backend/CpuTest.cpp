// What only the CPU's kernels and loader can get wrong.
#include "runtime/cpu/CpuDevice.h"
#include "tests/backend/RandomModel.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

constexpr double Summed = 1024 * Float32Rounding;

class Cpu : public testing::Test {
  void SetUp() override {
    if (testDevice().target().isCuda())
      GTEST_SKIP();
  }
};

/// Prefills `input` as "x", and compares the named outputs.
void expectOutputs(Rig &rig, const Table &input, const std::vector<std::string> &names,
                   double tolerance) {
  const std::vector<Row> rows = rowsOf(std::vector<int>(input.rows(), 20));
  rig.setInput("x", input);
  rig.run(Mode::Prefill, rows);
  rig.evaluator.run(rows);
  for (const std::string &name : names)
    EXPECT_TRUE(isClose(rig.output(name, input.rows()), rig.evaluator.exchange.at(name), tolerance))
        << name;
}

TEST_F(Cpu, SumsOfTheLargestActivationsDoNotSaturate) {
  const std::vector<std::string> formats = {"q4_k", "q5_k", "q6_k", "q8_0", "iq4_nl", "iq3_s"};
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 256);
  for (const std::string &format : formats)
    maker.builder.output(format, matmul(maker.weight(format, 64, 256), x));
  Rig rig(maker.finish());
  Table input(2, 256);
  std::ranges::fill(input[0], 1);
  std::ranges::fill(input[1], -1);
  expectOutputs(rig, input, formats, Summed);
}

TEST_F(Cpu, AnExpertTakesMoreRowsThanOneBatch) {
  constexpr int Rows = 150, Experts = 3, Columns = 32;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 2 * Columns);
  const ir::TopK chosen = topK(maker.builder.input("scores", Experts), 2, false);
  maker.builder.output("each",
                       matmulEach(maker.weight("q8_0", 35, 2 * Columns, Experts), chosen.ids, x));
  maker.builder.output("sum",
                       matmulSummed(maker.weight("bf16", 37, Columns, Experts), chosen.ids, x));
  Rig rig(maker.finish());

  std::mt19937 random(1);
  Table input = randomTable(random, Rows, 2 * Columns);
  for (size_t i = 0; i < input.values.size(); i += 32)
    input.values[i] = 127.0 / 128; // Then int8 loses nothing.
  rig.setInput("scores", randomTable(random, Rows, Experts));
  expectOutputs(rig, input, {"each", "sum"}, Summed);
}

TEST_F(Cpu, LooksUpATableThatItAlsoMultiplies) {
  const std::vector<std::string> formats = {"q6_k", "q8_0"};
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 512);
  for (const std::string &format : formats) {
    const ir::Weight table = maker.weight(format, 21, 512);
    maker.builder.output(format, gather(table));
    maker.builder.output(format + " product", matmul(table, x));
  }
  Rig rig(maker.finish());
  expectOutputs(rig, Table(1, 512), formats, 16 * Float32Rounding);
}

TEST_F(Cpu, GivesTheSameBitsOnAnyNumberOfThreads) {
  if (testDevice().target() != cpuTarget())
    GTEST_SKIP();
  const auto logitsOn = [](int threads) {
    const std::unique_ptr<Device> device = openCpuDevice(threads);
    Rig rig(randomModel(1), {.capacity = {1024, 1}, .prefillRows = 64, .device = device.get()});
    std::mt19937 random(2);
    Sequence sequence;
    rig.prefill(sequence, randomTokens(random, 600, 37));
    rig.decode(sequence, randomTokens(random, 1, 37));
    return rig.decode(sequence, randomTokens(random, 5, 37));
  };
  const Table alone = logitsOn(1);
  EXPECT_TRUE(isIdentical(logitsOn(2), alone));
  EXPECT_TRUE(isIdentical(logitsOn(7), alone));
}

int64_t residentFileBytes() {
  int64_t size = 0, resident = 0, shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return shared * sysconf(_SC_PAGESIZE);
}

TEST_F(Cpu, DropsTheFilesPagesOnceTheyAreTiled) {
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 1024);
  maker.builder.output("y", matmul(maker.weight("q8_0", 16384, 1024), x));
  const Graph graph = maker.finish();
  const Plan plan = planOf(graph, {cpuTarget()});
  const Checkpoint *checkpoints[] = {graph.checkpoints[0].get(), graph.checkpoints[1].get()};
  const std::unique_ptr<Device> device = openCpuDevice(1);

  const int64_t before = residentFileBytes();
  const std::unique_ptr<Executor> executor = device->load(plan, checkpoints, {64, 1});
  EXPECT_LT(residentFileBytes() - before, 4 << 20) << "of 17 MB";
}

} // namespace
