// One skeleton at a time, on inputs that every type holds exactly, so that tolerances are tight.
#include "runtime/plan/Drafting.h"
#include "tests/backend/FormatGroups.h"
#include "tests/backend/Rig.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;
using kernels::MaxSequenceRows;

namespace {

/// Sums in float32, of up to some thousand terms that partly cancel.
constexpr double Summed = 1024 * Float32Rounding;

std::vector<Row> blankRows(const Sequence &sequence, int count) {
  return sequence.rows(std::vector(count, 0));
}

/// A decode step ends by sampling something.
Graph finishWithLogits(GraphMaker &maker, Tensor logits) {
  maker.builder.sample(logits, /*greedy=*/true);
  return maker.finish();
}

/// Rounded weights err as much in a row whose terms happen to cancel as in any other. So each row's
/// error is measured against its own size or the step's typical one, whichever is larger.
void expectOutputs(Rig &rig, const std::vector<std::string> &names, int rows, double tolerance) {
  const auto squares = [](std::span<const double> values) {
    return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  };
  for (const std::string &name : names) {
    const Table &expected = rig.evaluator.exchange.at(name);
    const std::vector<double> errors = rowErrors(rig.output(name, rows), expected);
    const double typical = squares(expected.values) / rows;
    for (int row = 0; row < rows; ++row)
      EXPECT_LE(errors.at(row),
                tolerance * std::sqrt(std::max(1.0, typical / squares(expected[row]))))
          << name << ", row " << row;
  }
}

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
      const bool decodes = count <= MaxSequenceRows;
      rig.run(decodes ? Mode::Decode : Mode::Score, blankRows({}, count));
      rig.evaluator.run(blankRows({}, count));
      expectOutputs(rig, formats, count, decodes ? Summed : BFloat16Rounding);
    }
  }
}

TEST_P(Formats, Multiply) { multiply(GetParam(), {1, 2, 3, MaxSequenceRows, 45}); }

/// These leave a small GPU too little shared memory for the usual number of warps.
TEST(WideInput, IsDecoded) {
  multiply({21504, {"bf16"}}, {1, 3});
  multiply({28672, {"q6_k", "q8_0"}}, {1, 3});
}

/// EXAONE-4.0-32B's MLP, and one for which quantised weights leave no room either.
TEST(WideInput, NeedNotFitInSharedMemory) {
  multiply({27392, {"bf16", "f32", "q8_0"}}, {1, 3, MaxSequenceRows});
  multiply({81920, {"q4_k"}}, {1, 3, MaxSequenceRows});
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
    const bool decodes = count <= MaxSequenceRows;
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

/// A GPU's library puts the first two in their places itself. The third is narrow, and the last has
/// an epilogue.
TEST(WideResult, NeedsNoCopyInALongPiece) {
  constexpr int64_t Columns = 64, Wide = 6504;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Columns);
  maker.builder.output("packed", matmul(maker.weight("q8_0", Wide, Columns), x));
  maker.builder.output("float", matmul(maker.weight("bf16", Wide, Columns), x));
  maker.builder.output("narrow", matmul(maker.weight("q8_0", 24, Columns), x));
  maker.builder.output("scaled", matmul(maker.weight("q8_0", Wide, Columns), x) * 3);
  Rig rig(finishWithLogits(maker, maker.builder.input("unused", 4)), {{512, 1}});

  int inPlace = 0;
  for (const Kernel &kernel : rig.plan.kernels)
    for (const Phase &phase : kernel.phases)
      inPlace += phase.gemm && phase.gemm->resultOperand >= 0;
  EXPECT_EQ(inPlace, rig.plan.target.isCuda() ? 2 : 0);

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
  for (const int count : {1, 3, MaxSequenceRows, 45, longest}) {
    rig.setInput("x", exactInInt8(random, count, x.width()));
    const bool decodes = count <= MaxSequenceRows;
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
  rig.setInput("unused", randomTable(random, MaxSequenceRows, 4));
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

struct AttentionCase {
  const char *name;
  int64_t heads, kvHeads, size, window;
  std::string_view format = "f16";
  int multiprocessors = 0; // With few, a split is longer than a window of pages.
  bool latent = false;
};

std::ostream &operator<<(std::ostream &out, const AttentionCase &each) { return out << each.name; }

/// Gives each chunk of a head a size of its own, and a largest value that is a power of two. Then a
/// quantised cache's scale is exact, and every target rounds to the same codes.
void scaleChunks(Table &table, int64_t headSize, std::mt19937 &random) {
  for (size_t head = 0; head < table.values.size(); head += headSize)
    for (int64_t first = 0; first < headSize; first += kernels::CacheChunk) {
      const std::span chunk(&table.values[head + first],
                            std::min<int64_t>(kernels::CacheChunk, headSize - first));
      const double size = std::array{1.0, -1.0, 0.5, -0.25, 0.0}[random() % 5];
      for (double &value : chunk)
        value *= 0.75 * size;
      chunk[random() % chunk.size()] = size;
    }
}

class Attention : public testing::TestWithParam<AttentionCase> {};

/// Splits begin at multiples of a power of two, so the steps straddle those.
TEST_P(Attention, MatchesFloat64AcrossSplitsAndWraps) {
  const int64_t heads = GetParam().heads, kvHeads = GetParam().kvHeads, size = GetParam().size;
  const int length = isThorough() ? 65536 : GetParam().multiprocessors ? 4096 : 2048;
  GraphMaker maker;
  const auto keysAndValues = [&](ir::Builder &builder) {
    const Tensor k = builder.input("k", kvHeads * size);
    if (GetParam().latent)
      return std::tuple{k, Tensor(),
                        builder.latentCache("cache", size, GetParam().window, GetParam().format)};
    return std::tuple{k, builder.input("v", kvHeads * size),
                      builder.cache("cache", kvHeads, size, GetParam().window, GetParam().format)};
  };
  {
    ir::Builder builder(maker.module, DraftContextEntry);
    auto [k, v, cache] = keysAndValues(builder);
    ir::append(k, v, cache);
  }
  auto [k, v, cache] = keysAndValues(maker.builder);
  Rig rig(finishWithLogits(maker, attention(maker.builder.input("q", heads * size), k, v, cache)),
          {.capacity = {length + 2 * kernels::CacheBlock, 2},
           .multiprocessors = GetParam().multiprocessors});
  rig.poison();

  std::mt19937 random(4);
  Sequence sequence{.slot = 1};
  const auto draw = [&](int count, bool queries) {
    // Scores spread widely enough for a few positions to matter at any length.
    if (queries)
      rig.setInput("q", randomTable(random, count, heads * size, size > 100 ? 0.5 : 1));
    Table keys = randomTable(random, count, kvHeads * size),
          values = randomTable(random, count, kvHeads * size);
    if (GetParam().format != "f16") {
      scaleChunks(keys, size, random);
      scaleChunks(values, size, random);
      keys = mixChunks(keys, size, 0.25); // The cache's own transform undoes this.
    }
    rig.setInput("k", GetParam().latent ? values : keys);
    if (!GetParam().latent)
      rig.setInput("v", values);
    return blankRows(sequence, count);
  };
  std::map<std::string, Table> inputs;
  const auto compare = [&](Mode mode, int count) {
    const std::vector<Row> rows = draw(count, true);
    inputs = rig.evaluator.exchange;
    inputs.erase(LogitsBuffer);
    Table got = rig.run(mode, rows);
    // Far out, the evaluator takes long over a row, so it attends with the last few only.
    const int checked = sequence.position > 3000 ? 2 : count, skipped = count - checked;
    rig.evaluator.run(rows, DraftContextEntry);
    for (const auto &[name, values] : inputs)
      rig.evaluator.exchange[name] = values.rowsFrom(skipped, checked);
    EXPECT_TRUE(isClose(got.rowsFrom(skipped, checked),
                        rig.evaluator.run(std::span(rows).last(checked)), 4 * Float16Rounding))
        << count << " rows at " << sequence.position;
    return got;
  };

  for (int boundary = 32; boundary <= length; boundary += boundary < 256 ? 32 : boundary) {
    while (sequence.position < boundary - 3) {
      const int count = std::min(boundary - 3 - sequence.position, rig.plan.target.prefillRows);
      const std::vector<Row> rows = draw(count, false);
      rig.run(Mode::Prefill, rows, DraftContextEntry);
      rig.evaluator.run(rows, DraftContextEntry);
      sequence.prefilled(count);
    }
    const Table together = compare(Mode::Decode, MaxSequenceRows);
    const Table alone = rig.decodeRowByRow(sequence, inputs);
    EXPECT_TRUE(isIdentical(together, alone)) << "at " << boundary;
    const int scored = boundary < 256 ? 19 : 70;
    compare(Mode::Score, scored);
    sequence.prefilled(scored);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Attention,
    testing::Values(AttentionCase{"grouped", 8, 2, 64, 0}, AttentionCase{"wide", 2, 1, 512, 0},
                    AttentionCase{"long_splits", 1, 1, 512, 0, "f16", 2},
                    AttentionCase{"odd", 11, 1, 21, 0}, AttentionCase{"windowed", 3, 1, 256, 300},
                    AttentionCase{"two_bands", 35, 1, 120, 150},
                    AttentionCase{"grouped_q8", 8, 2, 64, 0, "q8_0"},
                    AttentionCase{"wide_q8", 2, 1, 512, 203, "q8_0"},
                    AttentionCase{"odd_q4", 3, 1, 21, 301, "q4_0"},
                    AttentionCase{"padded_q4", 4, 2, 80, 0, "q4_0"},
                    AttentionCase{"latent", 9, 1, 576, 0, "f16", 0, true},
                    AttentionCase{"latent_long_splits", 1, 1, 64, 0, "f16", 1, true},
                    AttentionCase{"latent_q8", 3, 1, 96, 0, "q8_0", 0, true},
                    AttentionCase{"latent_q4", 2, 1, 64, 203, "q4_0", 0, true}),
    testing::PrintToStringParamName());

class Recurrence : public testing::TestWithParam<bool> {};

TEST_P(Recurrence, TracksFloat64For4096Steps) {
  constexpr int64_t Steps = 4096, Heads = 2, KeySize = 128, ValueSize = 32;
  const bool deltaRule = GetParam();
  GraphMaker maker;
  ir::Builder &builder = maker.builder;
  ir::State state = builder.recurrentState("state", Heads, KeySize, ValueSize);
  // With a decay this near 1, a rounding of the state would pile up over a thousand steps.
  const ir::Recurrence inputs{builder.input("q", KeySize),
                              l2Norm(builder.input("k", KeySize), 1e-6F, KeySize),
                              builder.input("v", Heads * ValueSize),
                              builder.input("decay", Heads) * 0x1p-10F + (1 - 0x1p-10F),
                              deltaRule ? sigmoid(builder.input("rate", Heads) + -2.0F) : Tensor()};
  Rig rig(finishWithLogits(maker, recurrence(inputs, state)), {{Steps + 1024, 1}});

  std::mt19937 random(5);
  Table got, expected;
  Sequence sequence;
  for (int step = 0; sequence.position < Steps; ++step) {
    const bool decodes = step % 200 != 100;
    const int count = decodes ? 1 + step % MaxSequenceRows : 150;
    for (const Buffer &buffer : rig.plan.buffers)
      if (buffer.kind == Buffer::Kind::Exchange && buffer.name != LogitsBuffer)
        rig.setInput(buffer.name, randomTable(random, count, buffer.rowBytes / sizeof(float)));
    const std::vector<Row> rows = blankRows(sequence, count);
    got.append(rig.run(decodes ? Mode::Decode : Mode::Score, rows)[count - 1]);
    expected.append(rig.evaluator.run(rows)[count - 1]);
    decodes ? sequence.keep(count) : sequence.prefilled(count);
  }
  EXPECT_TRUE(isClose(got, expected, Summed));
}

/// A GPU takes a piece in chunks. No size here fills one, and some decays wipe the state.
TEST_P(Recurrence, ReadsPiecesOfAnyLength) {
  using Sizes = std::array<int64_t, 4>;
  for (const auto [keyHeads, heads, keySize, valueSize] : {Sizes{3, 9, 21, 70}, {1, 1, 512, 5}}) {
    GraphMaker maker;
    ir::Builder &builder = maker.builder;
    ir::State state = builder.recurrentState("state", heads, keySize, valueSize);
    const ir::Recurrence inputs{builder.input("q", keyHeads * keySize),
                                l2Norm(builder.input("k", keyHeads * keySize), 1e-6F, keySize),
                                builder.input("v", heads * valueSize) * 0x1p20F,
                                builder.input("decay", heads),
                                GetParam() ? sigmoid(builder.input("rate", heads)) : Tensor()};
    Rig rig(finishWithLogits(maker, recurrence(inputs, state)), {{256, 2}});
    rig.poison();

    std::mt19937 random(6);
    Sequence sequence{.slot = 1};
    for (const auto &[mode, count] : {std::pair(Mode::Score, 1),
                                      {Mode::Score, 16},
                                      {Mode::Decode, 3},
                                      {Mode::Score, 17},
                                      {Mode::Score, 95},
                                      {Mode::Decode, 1}}) {
      for (const Buffer &buffer : rig.plan.buffers)
        if (buffer.kind == Buffer::Kind::Exchange && buffer.name != LogitsBuffer)
          rig.setInput(buffer.name, randomTable(random, count, buffer.rowBytes / sizeof(float)));
      Table decays = randomTable(random, count, heads);
      for (double &decay : decays.values)
        decay = std::array{0.0, 0x1p-40, 0.5, 0.875, 1.0}[std::min<size_t>(random() % 12, 4)];
      rig.setInput("decay", decays);
      const std::vector<Row> rows = blankRows(sequence, count);
      rig.run(mode, rows);
      rig.evaluator.run(rows);
      expectOutputs(rig, {std::string(LogitsBuffer)}, count, Summed);
      mode == Mode::Decode ? sequence.keep(count) : sequence.prefilled(count);
    }
  }
}

/// A GPU stores its state only at some positions, and replays the rest from a ring.
TEST_P(Recurrence, KeepsItsBitsWhereverStepsBeginAndHoweverManyRowsStand) {
  constexpr int Size = 64, Rounds = 12;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Size), gate = sigmoid(slice(x, 0, 1) + 4);
  const ir::Recurrence inputs{x, l2Norm(x, 1e-6F, Size), x, gate, GetParam() ? gate : Tensor()};
  ir::State state = maker.builder.recurrentState("state", 1, Size, Size);
  Rig rig(finishWithLogits(maker, recurrence(inputs, state)), {{256, 2}});

  std::mt19937 random(8);
  for (int prompt = 0; prompt <= kernels::StatePeriod + 1; ++prompt) {
    rig.poison();
    Sequence drafted{.slot = 0}, plain{.slot = 1};
    if (prompt > 0) {
      rig.setInput("x", randomTable(random, prompt, Size));
      rig.evaluator.run(blankRows(plain, prompt));
      for (Sequence *sequence : {&drafted, &plain}) {
        rig.run(Mode::Score, blankRows(*sequence, prompt));
        sequence->prefilled(prompt);
      }
    }
    for (int round = 0; round < Rounds; ++round) {
      const int rows = random() % 2 ? MaxSequenceRows : 1 + int(random() % 5);
      const int kept = random() % 2 ? rows : int(random() % rows);
      const Table input = randomTable(random, rows, Size);
      rig.setInput("x", input);
      const Table together = rig.run(Mode::Decode, blankRows(drafted, rows));
      drafted.keep(kept);
      for (int row = 0; row < kept; ++row) {
        rig.setInput("x", input.rowsFrom(row, 1));
        const Table expected = rig.evaluator.run(blankRows(plain, 1));
        const Table alone = rig.decode(plain, std::vector{0});
        ASSERT_TRUE(isClose(alone, expected, Summed)) << prompt << ", " << plain.position;
        ASSERT_TRUE(isIdentical(together.rowsFrom(row, 1), alone))
            << prompt << ", " << plain.position;
      }
    }
  }
}

/// The long segment starts late in a GPU block's slots, so the block has more results than threads.
TEST_P(Recurrence, GivesTheLongestSegmentItsOwnBitsAmongOthers) {
  constexpr int Size = 64, Others = 3, Rows = Others + MaxSequenceRows;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Size), gate = sigmoid(slice(x, 0, 1));
  const ir::Recurrence inputs{x, l2Norm(x, 1e-6F, Size), x, gate, GetParam() ? gate : Tensor()};
  ir::State state = maker.builder.recurrentState("state", 1, Size, Size);
  Rig rig(finishWithLogits(maker, recurrence(inputs, state)),
          {.capacity = {64, Others + 2}, .decodeRows = 2 * MaxSequenceRows, .multiprocessors = 1});

  std::mt19937 random(7);
  const Table input = randomTable(random, Rows, Size);
  std::vector<Row> rows;
  for (int slot = 0; slot <= Others; ++slot)
    for (const Row &row : blankRows({.slot = slot}, slot < Others ? 1 : MaxSequenceRows))
      rows.push_back(row);
  rig.setInput("x", input);
  const Table together = rig.run(Mode::Decode, rows);
  EXPECT_TRUE(isClose(together, rig.evaluator.run(rows), Summed));
  Sequence alone{.slot = Others + 1};
  for (int row = Others; row < Rows; ++row) {
    rig.setInput("x", input.rowsFrom(row, 1));
    EXPECT_TRUE(isIdentical(together.rowsFrom(row, 1), rig.decode(alone, std::vector{0}))) << row;
  }
}

INSTANTIATE_TEST_SUITE_P(, Recurrence, testing::Bool(),
                         [](const auto &info) { return info.param ? "delta" : "plain"; });

} // namespace
