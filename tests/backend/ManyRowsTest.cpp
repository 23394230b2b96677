// Products of up to 256 rows are right, and give each row the bits that it gets alone.
#include "tests/backend/FormatGroups.h"
#include "tests/backend/Rig.h"

#include <fmt/core.h>

using namespace mlxcel;
using namespace mlxcel::reference;
using kernels::MaxStepRows;

namespace {

using Tables = std::map<std::string, Table>;
using Steps = std::initializer_list<std::pair<Mode, int>>;

/// A graph whose outputs are products of its inputs.
class ManyRows : public testing::Test {
protected:
  ir::Tensor input(const std::string &name, int64_t width) {
    inputs[name] = exactInInt8(random, 256, width);
    return maker.builder.input(name, width);
  }

  void output(const std::string &name, ir::Tensor result) {
    outputs.push_back(name);
    maker.builder.output(name, result);
  }

  void check(Steps steps) {
    maker.builder.sample(input("unused", 4), /*greedy=*/true);
    Rig rig(maker.finish(), {.capacity = {256, MaxStepRows}, .decodeRows = MaxStepRows});
    for (const auto &[mode, count] : steps) {
      // The CPU's prefill and a GPU's long pieces have an arithmetic of their own.
      const Target &target = rig.plan.target;
      if (mode == Mode::Prefill && (!target.isCuda() || (target.hasFastMemory() && count > 64)))
        continue;
      SCOPED_TRACE(fmt::format("{} rows", count));
      const Tables together = run(rig, mode, 0, count);
      rig.evaluator.run(rowsFor(mode, count));
      for (const auto &[name, got] : together)
        EXPECT_TRUE(isClose(got, rig.evaluator.exchange.at(name), 1024 * Float32Rounding)) << name;
      for (const int row : {0, count / 2, count - 1})
        for (const auto &[name, alone] : run(rig, Mode::Decode, row, 1))
          EXPECT_TRUE(isIdentical(together.at(name).rowsFrom(row, 1), alone))
              << name << ", row " << row;
    }
  }

  /// Most rows choose the first expert, which thus has several groups, and none the last.
  void addExperts(std::string_view format, int64_t experts, int64_t chosen, int64_t width) {
    const ir::TopK routing = topK(input("scores", experts), chosen, true);
    for (int64_t row = 0; row < inputs["scores"].rows(); ++row) {
      inputs["scores"][row].front() = row % 5 ? 2 : -2;
      inputs["scores"][row].back() = -3;
    }
    output("each",
           matmulEach(maker.weight(format, 137, width, experts), routing.ids, input("x", width)));
    output("summed", matmulSummed(maker.weight(format, 40, width, experts), routing.ids,
                                  input("h", chosen * width)));
  }

  GraphMaker maker;

private:
  static std::vector<Row> rowsFor(Mode mode, int count) {
    if (mode == Mode::Prefill)
      return Sequence().rows(std::vector(count, 0));
    std::vector<Row> rows(count);
    for (int slot = 0; slot < count; ++slot)
      rows[slot] = Sequence{.slot = slot}.rows(std::array{0})[0];
    return rows;
  }

  Tables run(Rig &rig, Mode mode, int first, int count) const {
    for (const auto &[name, table] : inputs)
      rig.setInput(name, table.rowsFrom(first, count));
    rig.run(mode, rowsFor(mode, count));
    Tables results;
    for (const std::string &name : outputs)
      results[name] = rig.output(name, count);
    return results;
  }

  std::mt19937 random{1};
  Tables inputs;
  std::vector<std::string> outputs;
};

using enum Mode;

class ManyRowsOfFormats : public ManyRows, public testing::WithParamInterface<FormatGroup> {};

TEST_P(ManyRowsOfFormats, AreRightAndAlike) {
  const auto &[columns, formats] = GetParam();
  const ir::Tensor x = input("x", columns);
  int64_t rows = 11;
  for (const std::string &format : formats)
    output(format, matmul(maker.weight(format, rows += 29, columns), x));
  check({{Decode, 2},
         {Decode, 7},
         {Decode, 11},
         {Decode, 32},
         {Decode, 61},
         {Prefill, 13},
         {Prefill, 150}});
}

INSTANTIATE_TEST_SUITE_P(, ManyRowsOfFormats, testing::ValuesIn(FormatGroups),
                         testing::PrintToStringParamName());

/// One has fewer strips than a GPU has blocks, and one has more, so both are cut among blocks.
TEST_F(ManyRows, AreSummedAcrossBlocks) {
  output("narrow", matmul(maker.weight("q5_k", 300, 4096), input("x", 4096)));
  output("wide", matmul(maker.weight("q4_0", isThorough() ? 40000 : 7000, 768), input("y", 768)));
  check({{Decode, 5}, {Decode, 40}, {Prefill, 70}});
}

/// A row has 47 slabs, which no number of tasks divides.
TEST_F(ManyRows, AreSummedInUnequalTasks) {
  constexpr int64_t Width = int64_t(47) * 128;
  output("dense", matmul(maker.weight("q8_0", 150, Width), input("y", Width)));
  addExperts("mxfp4", 4, 2, Width);
  check({{Decode, 3}, {Decode, 20}});
}

TEST_F(ManyRows, ShareQuantisedExperts) {
  addExperts("q4_k", 40, 3, 512);
  check({{Decode, 2}, {Decode, 19}, {Decode, 64}, {Prefill, 256}});
}

TEST_F(ManyRows, ShareFloatExperts) {
  addExperts("f16", 4, 2, 144);
  check({{Decode, 7}, {Decode, 50}, {Prefill, 100}});
}

} // namespace
