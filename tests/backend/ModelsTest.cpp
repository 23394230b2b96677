// Whole models: the families' twins, and graphs of seeded random shapes with quantised weights.
#include "runtime/plan/Drafting.h"
#include "runtime/support/Statistics.h"
#include "tests/backend/RandomModel.h"
#include "tests/backend/SameExperts.h"

#include <algorithm>
#include <cmath>

using namespace mlxcel;
using namespace mlxcel::reference;
using kernels::MaxStepRows;
using kernels::UsualSequenceRows;

namespace {

/// With pieces of this size a ring wraps at 128 positions.
constexpr int PieceRows = 64;
constexpr int Vocabulary = 37; // Or more.

/// A twin's name, perhaps with a variant after it, or "random_SEED".
std::vector<std::string> modelNames() {
  if (isSparing())
    return {"qwen3_5_moe", "granite", "gemma3", "glm4_moe_lite", "qwen4_exp", "random_1"};
  if (!isThorough())
    return {"qwen3_5_moe",   "granite",   "gemma4",   "ministral3",      "nemotron_h_moe",
            "glm4_moe_lite", "qwen4_exp", "random_1", "random_1_unfused"};
  std::vector<std::string> names = TwinModels;
  names.insert(names.end(),
               {"random_1_unfused", "gemma4_moe_apart", "gemma4_moe_host",
                "granite_moe_host_unfused", "qwen3_5_moe_host_apart", "nemotron_h_moe_host",
                "nemotron_h_latent_host", "qwen3_next_host", "gpt_oss_host", "glm4_moe_lite_host",
                "qwen4_exp_host", "qwen4_exp_unfused"});
  for (int seed = 1; seed <= 6; ++seed)
    names.push_back("random_" + std::to_string(seed));
  return names;
}

/// A `Rig`, or the `SameExperts` to go with it.
template <typename Made>
std::unique_ptr<Made> make(std::string name) {
  const auto strip = [&](std::string_view suffix) {
    const bool found = name.ends_with(suffix);
    name.resize(name.size() - (found ? suffix.size() : 0));
    return found;
  };
  const RigOptions options{
      {256, MaxStepRows},     PieceRows,     !strip("_unfused"), !strip("_apart"),
      strip("_host") ? 2 : 0, &testDevice(), MaxStepRows};
  return std::make_unique<Made>(name.starts_with("random_") ? randomModel(std::stoi(name.substr(7)))
                                                            : twinGraph(name),
                                options);
}

void appendRows(Table &table, const Table &more, int64_t count = -1) {
  for (int64_t row = 0; row < (count < 0 ? more.rows() : count); ++row)
    table.append(more[row]);
}

/// How much further than the median any one row may stray, in its results or its choice of experts.
constexpr double WorstRow = 3;

void expectRowsClose(const Table &got, const Table &expected, double tolerance) {
  ASSERT_GT(got.rows(), 0);
  EXPECT_LE(median(rowErrors(got, expected)), tolerance);
  EXPECT_TRUE(isClose(got, expected, WorstRow * tolerance));
}

class Model : public testing::TestWithParam<std::string> {
protected:
  std::span<const int> next(const Sequence &sequence, int count) const {
    return std::span(text).subspan(sequence.position + sequence.slot, count);
  }

  /// The logits of `count` steps of one row.
  Table decodePlainly(Sequence &sequence, int count) {
    Table logits;
    for (int step = 0; step < count; ++step)
      appendRows(logits, rig->decode(sequence, next(sequence, 1)));
    return logits;
  }

  Table answer(int promptLength) {
    Sequence sequence;
    rig->prefill(sequence, next(sequence, promptLength));
    return decodePlainly(sequence, 3);
  }

  std::unique_ptr<Rig> rig = make<Rig>(GetParam());
  std::mt19937 random{7};
  std::vector<int> text = randomTokens(random, 256, Vocabulary);
};

TEST_P(Model, MatchesTheEvaluator) {
  const bool quantised = GetParam().starts_with("random_");
  const std::unique_ptr<SameExperts> reference = make<SameExperts>(GetParam());
  const auto compare = [&](std::initializer_list<std::pair<Mode, int>> steps, double tolerance) {
    Sequence sequence{.slot = 2};
    Table got, expected;
    for (const auto &[mode, count] : steps) {
      const std::vector<Row> rows = sequence.rows(next(sequence, count));
      const Table logits = rig->run(mode, rows);
      appendRows(got, logits);
      appendRows(expected, reference->run(mode, rows, WorstRow * tolerance), logits.rows());
      mode == Mode::Decode ? sequence.keep(count) : sequence.prefilled(count);
    }
    expectRowsClose(got, expected, tolerance);
  };
  using enum Mode;
  compare({{Decode, 1}, {Decode, 1}, {Decode, 8}, {Decode, 2}, {Decode, 5}, {Decode, 3}},
          quantised ? 4 * Int8Rounding : 8 * Float16Rounding);
  const double rounded = quantised ? 4 * Int8Rounding : 6 * BFloat16Rounding;
  compare({{Score, PieceRows}, {Score, 1}, {Score, 37}, {Score, PieceRows}, {Score, 2}}, rounded);
  // Each mode hands over to each other, and the ring wraps within a piece.
  compare({{Prefill, 19},
           {Decode, 1},
           {Decode, 7},
           {Prefill, PieceRows},
           {Prefill, 2},
           {Decode, 4},
           {Score, 3},
           {Prefill, 45},
           {Decode, 8},
           {Decode, 1}},
          rounded);
}

TEST_P(Model, GivesARowTheSameBitsInAnyBatch) {
  // Step n has a row from each of the first n sequences, which are of different lengths.
  const auto start = [&] {
    std::vector<Sequence> sequences;
    for (int slot = 0; slot < MaxStepRows; ++slot) {
      Sequence &sequence = sequences.emplace_back(Sequence{.slot = 5 * slot % MaxStepRows});
      rig->prefill(sequence, next(sequence, slot == 1 ? 61 : slot < 8 ? 2 * slot : slot % 16 / 15));
    }
    return sequences;
  };
  std::vector<std::vector<int>> steps;
  for (const int count : {1, 2, 3, 5, 8, 13, isSparing() ? 35 : MaxStepRows})
    steps.emplace_back(count, 1);
  steps.push_back({1, 1, 1, 8, 2, 7, 1, 1});
  steps.push_back({3, 1, 4});
  steps.push_back({1, 2, 0, 2});

  Table alone, together;
  std::vector<Sequence> sequences = start();
  for (const std::vector<int> &counts : steps)
    for (size_t i = 0; i < counts.size(); ++i)
      appendRows(alone, decodePlainly(sequences[i], counts[i]));
  sequences = start();
  for (const std::vector<int> &counts : steps) {
    std::vector<Row> rows;
    for (size_t i = 0; i < counts.size(); ++i) {
      std::ranges::copy(sequences[i].rows(next(sequences[i], counts[i])), std::back_inserter(rows));
      if (counts[i])
        sequences[i].keep(counts[i]);
    }
    appendRows(together, rig->run(Mode::Decode, rows));
  }
  EXPECT_TRUE(isIdentical(together, alone));
}

TEST_P(Model, LeavesNoTraceOfRejectedDrafts) {
  constexpr int Prompt = 70; // The rounds cross the ring's wrap.
  Sequence drafted;
  rig->prefill(drafted, next(drafted, Prompt));
  Table logits;
  const auto round = [&](int kept, int rows) {
    std::vector<int> tokens = randomTokens(random, rows, Vocabulary);
    std::ranges::copy(next(drafted, kept), tokens.begin());
    appendRows(logits, rig->run(Mode::Decode, drafted.rows(tokens)), kept);
    drafted.keep(kept);
  };
  // Keeping no row is how a surplus step of lookahead is undone.
  for (int kept = 0; kept <= UsualSequenceRows; ++kept) {
    round(kept, UsualSequenceRows);
    round(1, 1);
  }
  for (const int kept : {2, 4, 1, 3})
    round(kept, 4);

  Sequence plain;
  rig->prefill(plain, next(plain, Prompt));
  EXPECT_TRUE(isIdentical(logits, decodePlainly(plain, drafted.position - Prompt)));
}

TEST_P(Model, OwesNothingToEarlierSequences) {
  const Table first = answer(0), brief = answer(1), longer = answer(140);
  EXPECT_TRUE(isIdentical(answer(1), brief));
  for (const auto &[length, expected] : {std::pair(0, first), {1, brief}, {140, longer}}) {
    rig->poison();
    EXPECT_TRUE(isIdentical(answer(length), expected)) << "a prompt of " << length;
  }
}

TEST_P(Model, AdvancesItsOwnRows) {
  constexpr int Steps = 6;
  std::vector<int> stepwise{text[0]}, ahead{text[0]};
  Sequence sequence;
  Table logits;
  for (int step = 0; step < Steps; ++step) {
    logits = rig->decode(sequence, std::span(stepwise).last(1));
    stepwise.push_back(rig->sampled.at(0));
    EXPECT_EQ(stepwise.back(), std::ranges::max_element(logits.values) - logits.values.begin());
  }

  const Program &program = *rig->plan.find(Entry::Kind::Generate, Mode::Decode);
  rig->executor->submit(program, stepOf(rowsOf(ahead)));
  for (int step = 1; step <= Steps; ++step) {
    if (step < Steps)
      rig->executor->submitAdvanced(program);
    ahead.push_back(rig->executor->collect().at(0));
  }
  EXPECT_EQ(ahead, stepwise);
  EXPECT_TRUE(isIdentical(rig->output(LogitsBuffer, 1), logits));
}

INSTANTIATE_TEST_SUITE_P(, Model, testing::ValuesIn(modelNames()),
                         [](const auto &info) { return info.param; });

/// Prefills a prompt, shows it to the drafter, and compares one step of drafting.
void compareDrafter(const std::string &model, const std::string &kind,
                    const std::string &drafter = "") {
  constexpr int Prompt = 70;
  const RigOptions options{{256, 2}, PieceRows};
  Rig rig(twinGraph(model, kind, drafter), options);
  SameExperts reference(twinGraph(model, kind, drafter), options);
  std::mt19937 random(3);
  const double tolerance = 6 * BFloat16Rounding;
  const auto setInput = [&](const Table &values) {
    rig.setInput(DraftInputBuffer, values);
    reference.setInput(DraftInputBuffer, values);
  };
  Table states, expectedStates;
  for (Sequence sequence{.slot = 1}; sequence.position < Prompt; sequence.prefilled(Prompt / 2)) {
    const std::vector<Row> rows = sequence.rows(randomTokens(random, Prompt / 2, Vocabulary));
    rig.run(Mode::Prefill, rows);
    reference.run(Mode::Prefill, rows, WorstRow * tolerance);
    const Table hidden = reference.output(HiddenBuffer);
    appendRows(states, rig.output(HiddenBuffer, Prompt / 2));
    appendRows(expectedStates, hidden);
    if (rig.plan.find(Entry::Kind::DraftContext, Mode::Prefill)) {
      setInput(hidden);
      rig.run(Mode::Prefill, rows, DraftContextEntry);
      reference.run(Mode::Prefill, rows, WorstRow * tolerance, DraftContextEntry);
    }
  }
  expectRowsClose(states, expectedStates, tolerance);

  const auto style = static_cast<DraftStyle>(rig.plan.properties.at(DraftStyleProperty));
  const int count = style == DraftStyle::Borrowed ? 1 : 5;
  std::vector<Row> rows = rowsOf(randomTokens(random, count, Vocabulary), Prompt, 1);
  for (Row &row : rows)
    if (style != DraftStyle::Chained)
      row.end = style == DraftStyle::Block ? Prompt + count : Prompt;
  setInput(randomTable(random, count, states.width));
  const Table logits = rig.run(Mode::Decode, rows, DraftEntry);
  expectRowsClose(logits, reference.run(Mode::Decode, rows, WorstRow * tolerance, DraftEntry),
                  tolerance);
  if (style != DraftStyle::Block)
    expectRowsClose(rig.output(DraftOutputBuffer, count), reference.output(DraftOutputBuffer),
                    tolerance);
}

TEST(Drafter, Block) { compareDrafter("qwen3_5_moe", "dflash", "dflash"); }

TEST(Drafter, Chained) { compareDrafter("qwen3_5_moe", "mtp"); }

TEST(Drafter, Borrowed) {
  if (isSparing())
    GTEST_SKIP() << "set MLXCEL_TEST_THOROUGH=1";
  compareDrafter("gemma4", "mtp", "gemma4_assistant");
}

TEST(ChoiceErrors, ForgiveOnlyANearTie) {
  Table scores(4, 4), ids(4, 2);
  for (int64_t row = 0; row < scores.rows(); ++row)
    std::ranges::copy(std::array{1.0, -1.0, 1.2, 0.99}, scores[row].begin());
  ids.values = {2, 0, /* a near tie */ 2, 3, /* a loser */ 2, 1, /* twice */ 2, 2};
  const std::vector<double> errors = choiceErrors(scores, ids);
  EXPECT_EQ(errors[0], 0);
  EXPECT_NEAR(errors[1], 0.01, 0.001);
  EXPECT_GT(errors[2], 1);
  EXPECT_EQ(errors[3], INFINITY);
}

} // namespace
