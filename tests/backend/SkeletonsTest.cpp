// One skeleton at a time, on inputs that every type holds exactly, so that tolerances are tight.
#include "tests/backend/FormatGroups.h"
#include "tests/backend/SkeletonChecks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;
using kernels::UsualSequenceRows;

namespace {

class Formats : public testing::TestWithParam<FormatGroup> {};

void multiply(const FormatGroup &group, std::initializer_list<int> counts) {
  const auto &[columns, formats] = group;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", columns);
  int64_t rows = 11;
  for (const std::string &format : formats)
    maker.builder.output(format, matmul(maker.weight(format, rows += 13, columns), x));
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)));

  std::mt19937 random(1);
  rig.setInput("unused", randomTable(random, std::max(counts), 4));
  // Residuals go far beyond float16's range, and nothing may assume that they were normed.
  for (const double scale : {1.0, 0x1p26, 0x1p-26}) {
    for (const int count : counts) {
      SCOPED_TRACE(fmt::format("{} rows of size {}", count, scale));
      Table input = exactInInt8(random, count, columns, scale);
      if (count == 3)
        std::ranges::fill(input[1], 0);
      rig.setInput("x", input);
      const bool decodes = count <= UsualSequenceRows;
      rig.run(decodes ? Mode::Decode : Mode::Score, blankRows({}, count));
      rig.evaluator.run(blankRows({}, count));
      expectOutputs(rig, formats, count, decodes ? Summed : BFloat16Rounding);
    }
  }
}

TEST_P(Formats, Multiply) { multiply(GetParam(), {1, 2, 3, UsualSequenceRows, 45}); }

/// These leave a small GPU too little shared memory for the usual number of warps.
TEST(WideInput, IsDecoded) {
  multiply({21504, {"bf16"}}, {1, 3});
  multiply({28672, {"q6_k", "q8_0"}}, {1, 3});
}

/// EXAONE-4.0-32B's MLP, and one for which quantised weights leave no room either.
TEST(WideInput, NeedNotFitInSharedMemory) {
  multiply({27392, {"bf16", "f32", "q8_0"}}, {1, 3, UsualSequenceRows});
  multiply({81920, {"q4_k"}}, {1, 3, UsualSequenceRows});
}

TEST(WideInput, LeavesAWarpForEachMatrixOfASum) {
  constexpr int64_t Width = 27392;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Width);
  const auto term = [&] { return matmul(maker.weight("bf16", 16, Width), x); };
  const Tensor first = term(), second = term(), third = term();
  Rig rig(finishWithLogits(maker, first + second + third));

  std::mt19937 random(1);
  rig.setInput("x", randomTable(random, 1, Width));
  const std::vector<Row> rows = blankRows({}, 1);
  EXPECT_TRUE(isClose(rig.run(Mode::Decode, rows), rig.evaluator.run(rows), Summed));
}

void multiplyExperts(std::string_view format, int64_t width, std::initializer_list<int> counts,
                     int64_t height = 9) {
  constexpr int64_t Experts = 3, Chosen = 2;
  GraphMaker maker;
  const ir::TopK routing = topK(maker.builder.input("scores", Experts), Chosen, true);
  const Tensor x = maker.builder.input("x", width), hidden = maker.builder.input("h", 2 * width);
  maker.builder.output("each",
                       matmulEach(maker.weight(format, height, width, Experts), routing.ids, x));
  maker.builder.output(
      "summed", matmulSummed(maker.weight(format, height, width, Experts), routing.ids, hidden));
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)));

  std::mt19937 random(1);
  rig.setInput("unused", randomTable(random, std::max(counts), 4));
  for (const int count : counts) {
    rig.setInput("scores", randomTable(random, count, Experts));
    rig.setInput("x", exactInInt8(random, count, width));
    rig.setInput("h", exactInInt8(random, count, Chosen * width));
    const bool decodes = count <= UsualSequenceRows;
    rig.run(decodes ? Mode::Decode : Mode::Score, blankRows({}, count));
    rig.evaluator.run(blankRows({}, count));
    expectOutputs(rig, {"each", "summed"}, count, decodes ? Summed : BFloat16Rounding);
  }
}

TEST(WideInput, ReachesRoutedExperts) { multiplyExperts("bf16", 25600, {1, 3}); }

/// Its chosen experts' inputs lie as floats are padded, and its weights as slabs are.
TEST(Fp8, ReachesRoutedExperts) { multiplyExperts("fp8_g32_bf16", 160, {1, 3, 45}); }

/// Each expert has about two thirds of the rows: every size of batch on a GPU, and several batches.
TEST(Experts, TakeAnyShareOfAPiece) { multiplyExperts("q4_k", 256, {20, 60, 90, 130, 250}, 137); }

/// In the longest piece that is scored.
int libraryCallsWith(int Gemm::*operand, const Plan &plan) {
  const int rows = plan.mostRows(Entry::Kind::Generate, Mode::Score);
  int calls = 0;
  for (const Launch &launch : plan.find(Entry::Kind::Generate, Mode::Score, rows)->launches)
    for (const Phase &phase : plan.kernels[launch.kernel].phases)
      calls += phase.gemm && *phase.gemm.*operand >= 0;
  return calls;
}

/// A GPU's library puts the first two in their places itself. The third is narrow, and the last has
/// an epilogue.
TEST(WideResult, NeedsNoCopyInALongPiece) {
  constexpr int64_t Columns = 64, PieceRows = 1024;
  // A piece of such rows overfills half of L2, here and on any GPU whose schedule may be tested.
  const int64_t l2Bytes = std::max(testDevice().target().l2Bytes, namedTarget("sm_90").l2Bytes);
  const int64_t wide = l2Bytes / 2 / (4 * PieceRows) + 104;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Columns);
  maker.builder.output("packed", matmul(maker.weight("q8_0", wide, Columns), x));
  maker.builder.output("float", matmul(maker.weight("bf16", wide, Columns), x));
  maker.builder.output("narrow", matmul(maker.weight("q8_0", 24, Columns), x));
  maker.builder.output("scaled", matmul(maker.weight("q8_0", wide, Columns), x) * 3);
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)), {{512, 1}});

  EXPECT_EQ(libraryCallsWith(&Gemm::resultOperand, rig.plan), rig.plan.target.isCuda() ? 2 : 0);

  std::mt19937 random(1);
  const int count = std::min(300, rig.plan.target.prefillRows);
  rig.setInput("unused", randomTable(random, count, 4));
  rig.setInput("x", exactInInt8(random, count, Columns));
  rig.run(Mode::Score, blankRows({}, count));
  rig.evaluator.run(blankRows({}, count));
  expectOutputs(rig, {"packed", "float", "narrow", "scaled"}, count, BFloat16Rounding);
}

/// A head's columns fill no whole step, and its rows no whole strip.
void multiplyPerHead(int64_t heads, const std::vector<std::string> &formats) {
  constexpr int64_t Columns = 160;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", heads * Columns);
  int64_t rows = 32;
  for (const std::string &format : formats)
    maker.builder.output(format,
                         matmulPerHead(maker.weight(format, rows += 32, Columns, heads), x));
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)),
          {.capacity = {512, 1}, .multiprocessors = 6});

  std::mt19937 random(1);
  const int longest = std::min(300, rig.plan.target.prefillRows);
  rig.setInput("unused", randomTable(random, longest, 4));
  for (const int count : {1, 3, UsualSequenceRows, 45, longest}) {
    rig.setInput("x", exactInInt8(random, count, x.width()));
    const bool decodes = count <= UsualSequenceRows;
    rig.run(decodes ? Mode::Decode : Mode::Score, blankRows({}, count));
    rig.evaluator.run(blankRows({}, count));
    expectOutputs(rig, formats, count, decodes ? Summed : BFloat16Rounding);
  }
}

TEST(PerHead, TakesEachHeadThroughItsOwnMatrix) { multiplyPerHead(3, {"q5_0", "bf16"}); }

/// With one matrix a block stages only its own heads' inputs, and some blocks have two heads.
TEST(PerHead, NeedsOnlyABlocksOwnSlices) { multiplyPerHead(7, {"q5_0"}); }

TEST_P(Formats, Gather) {
  constexpr int Vocabulary = 21;
  const int64_t columns = GetParam().columns;
  // Each table costs a kernel, and they all share the decoders that `Multiply` tests.
  std::vector<std::string> formats = GetParam().formats;
  if (!isThorough())
    formats = {formats[2]};
  GraphMaker maker;
  for (const std::string &format : formats)
    maker.builder.output(format, gather(maker.weight(format, Vocabulary, columns)));
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)));

  std::mt19937 random(2);
  rig.setInput("unused", randomTable(random, UsualSequenceRows, 4));
  for (const auto &[mode, count] : {std::pair(Mode::Decode, 5), {Mode::Prefill, 70}}) {
    std::vector<int> tokens = randomTokens(random, count, Vocabulary);
    tokens.back() = Vocabulary - 1;
    rig.run(mode, rowsOf(tokens));
    rig.evaluator.run(rowsOf(tokens));
    expectOutputs(rig, formats, count, 16 * Float32Rounding);
  }
}

INSTANTIATE_TEST_SUITE_P(, Formats, testing::ValuesIn(FormatGroups),
                         testing::PrintToStringParamName());

/// A GPU's library adds the first two itself. A bias has no rows, and the last is no plain sum.
TEST(Residual, NeedsNoEpilogueInALongPiece) {
  constexpr int64_t Columns = 64, Width = 40;
  GraphMaker maker;
  const std::vector<std::string> names = {"packed", "float", "biased", "scaled"};
  const auto product = [&](const std::string &name, std::string_view format) {
    return matmul(maker.weight(format, Width, Columns), maker.builder.input(name + "_x", Columns));
  };
  const Tensor residual = maker.builder.input("residual", Width);
  maker.builder.output("packed", residual + product("packed", "q8_0"));
  maker.builder.output("float", product("float", "bf16") + residual);
  maker.builder.output("biased", product("biased", "q8_0") + maker.parameter(Width, 0, 1));
  maker.builder.output("scaled", residual + product("scaled", "q8_0") * 3);
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)), {{512, 1}});

  EXPECT_EQ(libraryCallsWith(&Gemm::addendOperand, rig.plan), rig.plan.target.isCuda() ? 2 : 0);

  std::mt19937 random(1);
  const int count = std::min(300, rig.plan.target.prefillRows);
  rig.setInput("unused", randomTable(random, count, 4));
  rig.setInput("residual", randomTable(random, count, Width));
  for (const std::string &name : names)
    rig.setInput(name + "_x", exactInInt8(random, count, Columns));
  rig.run(Mode::Score, blankRows({}, count));
  rig.evaluator.run(blankRows({}, count));
  expectOutputs(rig, names, count, BFloat16Rounding);
}

/// Two MLPs on the same weights. The second's hidden rows are also an output, so they stay float32.
TEST(HiddenRows, AreHandedOverRoundedInALongPiece) {
  constexpr int64_t Width = 64, Hidden = 160;
  GraphMaker maker;
  const ir::Weight gate = maker.weight("q8_0", Hidden, Width),
                   up = maker.weight("q8_0", Hidden, Width),
                   down = maker.weight("q8_0", Width, Hidden);
  const auto hiddenOf = [&](const std::string &input) {
    const Tensor x = maker.builder.input(input, Width);
    return silu(matmul(gate, x)) * matmul(up, x);
  };
  maker.builder.output("rounded", matmul(down, hiddenOf("x")));
  const Tensor hidden = hiddenOf("y");
  maker.builder.output("hidden", hidden);
  maker.builder.output("staged", matmul(down, hidden));
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)), {{512, 1}});

  EXPECT_EQ(libraryCallsWith(&Gemm::inputOperand, rig.plan), rig.plan.target.isCuda() ? 1 : 0);

  std::mt19937 random(1);
  const int count = std::min(300, rig.plan.target.prefillRows);
  const Table inputs = exactInInt8(random, count, Width);
  rig.setInput("unused", randomTable(random, count, 4));
  rig.setInput("x", inputs);
  rig.setInput("y", inputs);
  rig.run(Mode::Score, blankRows({}, count));
  rig.evaluator.run(blankRows({}, count));
  expectOutputs(rig, {"rounded"}, count, 4 * Int8Rounding);
  EXPECT_TRUE(isIdentical(rig.output("rounded", count), rig.output("staged", count)));
}

TEST(Residual, StaysFiniteBeyondFloat16) {
  constexpr int64_t Width = 512;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Width);
  const Tensor sum = x + matmul(maker.weight("bf16", Width, Width), x);
  Rig rig(finishWithLogits(maker, matmul(maker.weight("q8_0", 33, Width), rmsNorm(sum, 1e-6F))));

  std::mt19937 random(3);
  for (const auto &[mode, count] : {std::pair(Mode::Decode, 1), {Mode::Score, 20}}) {
    rig.setInput("x", randomTable(random, count, Width, 65536));
    EXPECT_TRUE(isClose(rig.run(mode, blankRows({}, count)),
                        rig.evaluator.run(blankRows({}, count)), 2 * Int8Rounding));
  }
}

TEST(Permute, ReordersEachRunForAProduct) {
  constexpr int64_t Run = 96;
  std::vector<float> order(Run);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(9);
  std::ranges::shuffle(order, random);
  GraphMaker maker;
  const Tensor x = silu(maker.builder.input("x", 2 * Run));
  Rig rig(finishWithLogits(maker, matmul(maker.weight("f32", 7, 2 * Run),
                                         permute(x, maker.builder.constant(order)) + x)));
  for (const auto &[mode, count] :
       {std::pair(Mode::Decode, 1), {Mode::Decode, 3}, {Mode::Score, 20}}) {
    rig.setInput("x", randomTable(random, count, 2 * Run));
    EXPECT_TRUE(isClose(rig.run(mode, blankRows({}, count)),
                        rig.evaluator.run(blankRows({}, count)),
                        mode == Mode::Decode ? Summed : 4 * BFloat16Rounding));
  }
}

TEST(Rope, TurnsAccuratelyFarOut) {
  constexpr int64_t Size = 64;
  std::vector<float> frequencies(Size);
  for (int64_t column = 0; column < Size; ++column)
    frequencies[column] =
        (column < Size / 2 ? -1 : 1) * std::pow(5e5, -2.0 * (column % (Size / 2)) / Size);
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", 3 * Size);
  Rig rig(finishWithLogits(maker, rope(x, maker.builder.constant(frequencies), Size / 2)),
          {{1 << 18, 1}});

  std::mt19937 random(8);
  for (const int position : {8192, 262000}) {
    rig.setInput("x", randomTable(random, 4, 3 * Size));
    const std::vector<Row> rows = blankRows({.position = position}, 4);
    // Only the angle's own rounding may show.
    EXPECT_TRUE(
        isClose(rig.run(Mode::Decode, rows), rig.evaluator.run(rows), position * Float32Rounding));
  }
}

} // namespace
