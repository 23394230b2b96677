// The recurrence skeleton against float64, and its bits wherever steps begin.
#include "tests/backend/SkeletonChecks.h"

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;
using kernels::UsualSequenceRows;

namespace {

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
    const int count = decodes ? 1 + step % UsualSequenceRows : 150;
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
      const int rows = random() % 2 ? UsualSequenceRows : 1 + int(random() % 5);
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
  constexpr int Size = 64, Others = 3, Rows = Others + UsualSequenceRows;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Size), gate = sigmoid(slice(x, 0, 1));
  const ir::Recurrence inputs{x, l2Norm(x, 1e-6F, Size), x, gate, GetParam() ? gate : Tensor()};
  ir::State state = maker.builder.recurrentState("state", 1, Size, Size);
  Rig rig(
      finishWithLogits(maker, recurrence(inputs, state)),
      {.capacity = {64, Others + 2}, .decodeRows = 2 * UsualSequenceRows, .multiprocessors = 1});

  std::mt19937 random(7);
  const Table input = randomTable(random, Rows, Size);
  std::vector<Row> rows;
  for (int slot = 0; slot <= Others; ++slot)
    for (const Row &row : blankRows({.slot = slot}, slot < Others ? 1 : UsualSequenceRows))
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
