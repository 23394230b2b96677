// The samplers against kernels/common/Sampling.h's definition, written out with a full sort.
#include "kernels/common/Sampling.h"
#include "tests/backend/Rig.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

using namespace mlxcel;
using namespace mlxcel::reference;
using kernels::SamplerSettings;

namespace {

/// `text` ends with the row's own token.
std::vector<float> adjust(std::span<const double> row, const SamplerSettings &settings,
                          std::span<const int> text) {
  std::vector<float> logits(row.begin(), row.end());
  for (const kernels::LogitBias &bias : std::span(settings.biases, settings.biasCount))
    logits[bias.token] += bias.bias;
  const size_t window = settings.penaltyWindow ? settings.penaltyWindow : text.size();
  const auto recent = text.last(std::min(window, text.size()));
  for (const int token : std::set(recent.begin(), recent.end())) {
    float &logit = logits[token];
    logit = logit > 0 ? logit / settings.repetitionPenalty : logit * settings.repetitionPenalty;
    const auto replied = text.subspan(std::min<size_t>(settings.promptLength, text.size()));
    if (const auto count =
            std::ranges::count(replied.last(std::min(window, replied.size())), token))
      logit -= settings.presencePenalty + settings.frequencyPenalty * count;
  }
  return logits;
}

/// `slack` moves the two thresholds that depend on rounded sums.
int draw(const std::vector<float> &logits, const SamplerSettings &settings, int position,
         double slack) {
  if (settings.temperature == 0)
    return std::ranges::max_element(logits) - logits.begin();
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const auto weight = [&](double logit) {
    return std::exp((logit - sorted.front()) / settings.temperature);
  };
  float least = settings.topK > 0 && settings.topK < std::ssize(sorted) ? sorted[settings.topK - 1]
                                                                        : sorted.back();
  double total = 0, share = 0;
  for (const float logit : sorted)
    total += logit >= least ? weight(logit) : 0;
  for (size_t i = 0; settings.topP < 1 && i < sorted.size() && sorted[i] >= least; ++i) {
    share += weight(sorted[i]);
    if (share >= (settings.topP + slack) * total)
      least = sorted[i];
  }

  std::pair<double, int> best{-INFINITY, 0};
  for (int id = 0; id < std::ssize(logits); ++id)
    if (logits[id] >= least && weight(logits[id]) >= settings.minP * (1 - std::abs(slack)))
      best = std::max(best, {double{logits[id]} / settings.temperature +
                                 kernels::gumbel(settings.seed, position, id),
                             -id});
  return -best.second;
}

class Sampler : public testing::TestWithParam<int> {
protected:
  static Graph makeGraph() {
    GraphMaker maker;
    maker.builder.sample(maker.builder.input("x", GetParam()));
    return maker.finish();
  }

  template <typename Value>
  Value pick(std::initializer_list<Value> choices) {
    return choices.begin()[random() % choices.size()];
  }

  SamplerSettings randomSettings(int promptLength) {
    SamplerSettings settings{.seed = uint64_t{random()} << 20,
                             .temperature = pick({0.0F, 0.5F, 1.0F, 1.0F, 4.0F}),
                             .topK = pick({0, 0, 0, 1, 5, 40, 900, 1 << 20}),
                             .topP = pick({1.0F, 1.0F, 0.95F, 0.5F, 0.01F}),
                             .minP = pick({0.0F, 0.0F, 0.05F, 0.7F}),
                             .repetitionPenalty = pick({1.0F, 2.0F, 0.5F}),
                             .presencePenalty = pick({0.0F, 1.5F, -2.0F}),
                             .frequencyPenalty = pick({0.0F, 0.25F, -1.0F}),
                             .promptLength = promptLength,
                             .biasCount =
                                 pick({0, 3, std::min(GetParam(), kernels::MaxLogitBiases)}),
                             .penaltyWindow = pick({0, 0, 1, 4, 64})};
    for (int i = 0; i < settings.biasCount; ++i)
      settings.biases[i] = {GetParam() - 1 - i, pick({-100.0F, -1.0F, 0.5F, 3.0F})};
    return settings;
  }

  Rig rig{makeGraph(), {{64, 2}}};
  std::mt19937 random{6};
};

TEST_P(Sampler, DrawsAsDefined) {
  constexpr int Prompt = 9, Candidates = 6;
  const int vocabulary = GetParam(), rounds = isThorough() || vocabulary < 10000 ? 30 : 3;
  for (int round = 0; round < rounds; ++round) {
    // Texts use few tokens, and those get high logits, so that penalties decide something.
    const std::vector<int> common = randomTokens(random, Candidates, vocabulary);
    const auto someTokens = [&](int count) {
      std::vector<int> tokens = randomTokens(random, count, Candidates);
      for (int &token : tokens)
        token = common[token];
      return tokens;
    };
    SamplerSettings settings[2];
    std::vector<int> texts[2];
    for (const int slot : {0, 1}) {
      settings[slot] = randomSettings(Prompt + 1);
      texts[slot] = someTokens(Prompt);
      rig.writeState(SamplerSettingsBuffer, slot, std::as_bytes(std::span(&settings[slot], 1)));
      rig.writeState(SamplerTokensBuffer, slot, std::as_bytes(std::span(texts[slot])));
    }

    for (const std::array<int, 2> counts : {std::array{1, 0}, {3, 4}, {1, 1}}) {
      std::vector<Row> rows;
      for (const int slot : {1, 0}) {
        const std::vector<int> tokens = someTokens(counts[slot]);
        std::ranges::copy(rowsOf(tokens, std::ssize(texts[slot]), slot), std::back_inserter(rows));
        texts[slot].insert(texts[slot].end(), tokens.begin(), tokens.end());
      }
      // Multiples of 1/16: many ties, and no rounding in the penalties.
      Table logits = randomTable(random, std::ssize(rows), vocabulary, 8);
      for (int64_t row = 0; row < logits.rows(); ++row)
        for (const int token : common)
          logits[row][token] = 6 + random() % 64 / 16.0;
      rig.setInput("x", logits);
      EXPECT_TRUE(isIdentical(rig.run(Mode::Decode, rows), logits));

      for (size_t i = 0; i < rows.size(); ++i) {
        const Row &row = rows[i];
        const SamplerSettings &own = settings[row.slot];
        const std::vector<float> adjusted =
            adjust(logits[i], own, std::span(texts[row.slot]).first(row.position + 1));
        if (rig.sampled.at(i) != draw(adjusted, own, row.position, -1e-5)) {
          EXPECT_EQ(rig.sampled.at(i), draw(adjusted, own, row.position, 1e-5))
              << "round " << round << ", temperature " << own.temperature << ", top-k " << own.topK
              << ", top-p " << own.topP << ", min-p " << own.minP << ", biases " << own.biasCount;
        }
      }
    }
  }
}

TEST_P(Sampler, GivesNoTokenForBrokenLogits) {
  const int vocabulary = GetParam();
  Table logits = randomTable(random, 4, vocabulary);
  logits[0][vocabulary - 1] = NAN;
  std::ranges::fill(logits[1], -INFINITY);
  std::ranges::fill(logits[2], -INFINITY);
  logits[2][vocabulary / 2] = -3;
  logits[3][0] = -NAN;
  for (const float temperature : {0.0F, 1.0F}) {
    const SamplerSettings settings{
        .temperature = temperature, .topP = 0.9F, .repetitionPenalty = 1};
    rig.writeState(SamplerSettingsBuffer, 0, std::as_bytes(std::span(&settings, 1)));
    rig.setInput("x", logits);
    rig.run(Mode::Decode, rowsOf(std::vector(4, 0)));
    constexpr int None = kernels::InvalidToken;
    EXPECT_EQ(rig.sampled, (std::vector{None, None, vocabulary / 2, None}));
  }
}

TEST_P(Sampler, DrawsOnlyWhatARowsMaskAllows) {
  const int vocabulary = GetParam();
  for (int round = 0; round < 6; ++round) {
    SamplerSettings settings = randomSettings(0);
    settings.repetitionPenalty = 1;
    settings.presencePenalty = settings.frequencyPenalty = 0;
    rig.writeState(SamplerSettingsBuffer, 1, std::as_bytes(std::span(&settings, 1)));
    Table logits = randomTable(random, 3, vocabulary, 8);
    rig.setInput("x", logits);

    // The middle row has no mask. The last allows one token, in the mask's last word.
    StepBuilder builder;
    builder.add({.slot = 1}, std::vector(3, 0));
    for (const int row : {0, 2}) {
      std::vector<uint32_t> mask(kernels::maskWords(vocabulary));
      for (int token = 0; token < vocabulary; ++token)
        if (row == 0 ? random() % 9 == 0 : token == vocabulary - 1)
          mask[token / 32] |= 1U << token % 32;
        else
          logits[row][token] = -INFINITY;
      builder.masking(row, mask);
    }
    rig.run(Mode::Decode, builder.step());
    for (int row = 0; row < 3; ++row) {
      const std::vector<float> adjusted = adjust(logits[row], settings, {});
      EXPECT_THAT(rig.sampled.at(row), testing::AnyOf(draw(adjusted, settings, row, -1e-5),
                                                      draw(adjusted, settings, row, 1e-5)));
    }
    EXPECT_EQ(rig.sampled.at(2), vocabulary - 1);
  }
}

TEST_P(Sampler, ReportsTheLogprobsOfTheModelsOwnLogits) {
  if (!rig.plan.target.isCuda())
    GTEST_SKIP() << "the engine reads the CPU's logits";
  const int vocabulary = GetParam();
  constexpr int Most = kernels::LogprobReport::MostLikeliest;
  for (int round = 0; round < 4; ++round) {
    const SamplerSettings settings = randomSettings(0);
    rig.writeState(SamplerSettingsBuffer, 1, std::as_bytes(std::span(&settings, 1)));
    // Many ties; the likeliest all in one thread's care; and fewer finite logits than are asked
    // for.
    Table logits = randomTable(random, 4, vocabulary, 8);
    for (int token = 5; token < vocabulary; token += 1024)
      logits[1][token] = 9 + random() % 16;
    std::ranges::fill(logits[2].subspan(3), -INFINITY);
    rig.setInput("x", logits);
    rig.run(Mode::Decode, StepBuilder()
                              .add({.slot = 1}, std::vector(3, 0))
                              .reporting(Most)
                              .add({}, 0)
                              .reporting(0)
                              .step());

    for (int row = 0; row < 4; ++row) {
      std::vector<int> order(vocabulary);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int id) { return std::pair(-logits[row][id], id); });
      order.resize(row < 3 ? Most : 0);
      order.insert(order.begin(), rig.sampled.at(row));
      double mass = 0;
      for (const double logit : logits[row])
        mass += std::exp(logit);
      for (const auto *entry = rig.executor->logprobReports()[row].entries; const int id : order) {
        EXPECT_EQ(entry->token, id) << "row " << row;
        EXPECT_THAT(entry++->logprob, testing::FloatNear(logits[row][id] - std::log(mass), 1e-5));
      }
    }
  }
}

TEST_P(Sampler, PenalisesOnlyARowsAncestors) {
  const SamplerSettings settings{.topP = 1, .repetitionPenalty = 1, .presencePenalty = 9};
  rig.writeState(SamplerSettingsBuffer, 0, std::as_bytes(std::span(&settings, 1)));
  Table logits(3, GetParam());
  for (int row = 0; row < 3; ++row)
    for (const int token : {1, 2, 3, 4})
      logits[row][token] = 5 - token;
  rig.setInput("x", logits);
  StepBuilder builder;
  rig.run(Mode::Decode, builder.add({}, std::vector{1, 2, 3}).step());
  EXPECT_EQ(rig.sampled, (std::vector{2, 3, 4}));

  // The last two as siblings.
  rig.run(Mode::Decode, builder.branching(std::vector{-1, 0, 0}).step());
  EXPECT_EQ(rig.sampled, (std::vector{2, 3, 2}));
}

TEST(RopePositions, AreApartFromTheCachesAndAdvanceWithTheRow) {
  GraphMaker maker;
  ir::Builder &builder = maker.builder;
  builder.sample(rope(builder.input("x", 4), builder.constant({-0.25F, 0, 0.25F, 0}), 2), true);
  Rig rig(maker.finish());
  Table x(1, 4);
  x[0][0] = 1;
  rig.setInput("x", x);
  const Step step = StepBuilder().add({.position = 2}, 0).placing(0, {{40, 40, 40}}).step();
  EXPECT_NEAR(rig.run(Mode::Decode, step)[0][0], std::cos(10.0), 1e-5);
  rig.executor->submitAdvanced(*rig.plan.find(Entry::Kind::Generate, Mode::Decode));
  rig.executor->collect();
  EXPECT_NEAR(rig.output(LogitsBuffer, 1)[0][0], std::cos(10.25), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(, Sampler, testing::Values(1003, 70001),
                         testing::PrintToStringParamName());

} // namespace
