// Attention's score, mask and sinks: the evaluator against their formulas, and the skeletons
// against the evaluator.
#include "runtime/plan/Drafting.h"
#include "tests/backend/Rig.h"
#include "tests/support/ExpectError.h"

#include <cmath>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::AttentionHooks;
using ir::Pair;
using ir::Tensor;

namespace {

struct HooksCase {
  const char *name;
  int64_t heads, kvHeads, size, window;
  AttentionHooks (*hooks)(GraphMaker &maker, int64_t heads);
};

std::ostream &operator<<(std::ostream &out, const HooksCase &each) { return out << each.name; }

Graph graphOf(const HooksCase &shape) {
  GraphMaker maker;
  const auto keysAndValues = [&](ir::Builder &builder) {
    const int64_t width = shape.kvHeads * shape.size;
    return std::tuple{builder.input("k", width), builder.input("v", width),
                      builder.cache("cache", shape.kvHeads, shape.size, shape.window)};
  };
  {
    ir::Builder builder(maker.module, DraftContextEntry);
    auto [k, v, cache] = keysAndValues(builder);
    ir::append(k, v, cache);
  }
  auto [k, v, cache] = keysAndValues(maker.builder);
  const Tensor q = maker.builder.input("q", shape.heads * shape.size);
  maker.builder.sample(attention(q, k, v, cache, shape.hooks(maker, shape.heads)), /*greedy=*/true);
  return maker.finish();
}

TEST(AttentionHooks, MeanWhatTheirFormulasSay) {
  const auto hooks = [](GraphMaker &maker, int64_t) -> AttentionHooks {
    const Tensor slopes = maker.builder.constant({0.5F, 0.25F});
    return {.score =
                [=](Tensor product, Pair at) {
                  return tanh(product * 0.5F) * 2.0F - slopes * toFloat(at.query - at.key);
                },
            .mask = [](Pair at) { return !(at.key == 1) || at.head == 1; },
            .sinks = maker.builder.constant({1.0F, -2.0F})};
  };
  Graph graph = graphOf({"", 2, 1, 1, 0, hooks});
  Evaluator evaluator(std::move(graph.module), {});
  for (const auto &[name, width, values] :
       {std::tuple<const char *, int, std::vector<double>>{"q", 2, {0, 0, 0, 0, 1, 2}},
        {"k", 1, {3, -1, 0.5}},
        {"v", 1, {10, 20, 40}}}) {
    evaluator.exchange[name].width = width;
    evaluator.exchange[name].values = values;
  }
  const Table got = evaluator.run(rowsOf(std::vector(3, 0)));

  const auto weight = [](double product, double bias) {
    return std::exp(2 * std::tanh(product / 2) - bias);
  };
  const double a0 = weight(3, 1), a2 = weight(0.5, 0);
  EXPECT_NEAR(got[2][0], (10 * a0 + 40 * a2) / (a0 + a2 + std::exp(1)), 1e-12);
  const double b0 = weight(6, 0.5), b1 = weight(-2, 0.25), b2 = weight(1, 0);
  EXPECT_NEAR(got[2][1], (10 * b0 + 20 * b1 + 40 * b2) / (b0 + b1 + b2 + std::exp(-2)), 1e-12);
}

TEST(AttentionHooks, AreRefusedWhereTheyAreBuilt) {
  const auto build = [](auto hooks) { graphOf({"", 4, 2, 8, 0, hooks}); };
  EXPECT_ERROR(build([](GraphMaker &, int64_t) {
                 return AttentionHooks{.mask = [](Pair at) { return at.key % 0 == 0; }};
               }),
               "divides by a positive number, not 0");
  EXPECT_ERROR(build([](GraphMaker &maker, int64_t) {
                 const Tensor bias = maker.parameter(3, 0, 1);
                 return AttentionHooks{.score = [=](Tensor, Pair) { return bias; }};
               }),
               "4 heads, and cannot take a tensor of 3 columns");
  EXPECT_ERROR(build([](GraphMaker &maker, int64_t heads) {
                 const Tensor gate = maker.builder.input("gate", heads);
                 return AttentionHooks{.score = [=](Tensor x, Pair) { return x * gate; }};
               }),
               "reads only parameters and constants");
  EXPECT_ERROR(build([](GraphMaker &, int64_t) {
                 return AttentionHooks{.score = [](Tensor x, Pair) { return slice(x, 0, 2); }};
               }),
               "a hook can take a view only of a parameter or a constant");
}

const HooksCase Cases[] = {
    {"soft_cap", 4, 2, 64, 0,
     [](GraphMaker &, int64_t) {
       return AttentionHooks{.score = [](Tensor x, Pair) { return tanh(x * 0.5F) * 2.0F; }};
     }},
    // Large enough to take much of the weight at any length, and so wrong if each split added one.
    {"sinks", 6, 2, 24, 300,
     [](GraphMaker &maker, int64_t heads) {
       return AttentionHooks{.sinks = maker.parameter(heads, 6, 3)};
     }},
    // Whole splits are hidden. So is everything from the odd heads at the start of a chunk.
    {"chunks", 4, 1, 32, 0,
     [](GraphMaker &, int64_t) {
       return AttentionHooks{.mask = [](Pair at) {
         return at.query / 255 == at.key / 255 && (at.head % 2 == 0 || at.key < at.query);
       }};
     }},
    // More heads than one block of a GPU takes, each with parameters of its own.
    {"everything", 10, 1, 16, 200, [](GraphMaker &maker, int64_t heads) {
       const Tensor slopes = maker.parameter(heads, 0.02F, 0.02F);
       const Tensor reach = maker.parameter(heads, 100, 90);
       return AttentionHooks{
           .score =
               [=](Tensor x, Pair at) {
                 return select(at.key % 3 == 0, tanh(x), x) - slopes * toFloat(at.query - at.key);
               },
           .mask = [=](Pair at) { return toFloat(at.query - at.key) < reach || at.key < 4; },
           .sinks = maker.parameter(heads, 2, 2)};
     }}};

class AttentionHooksOn : public testing::TestWithParam<HooksCase> {};

TEST_P(AttentionHooksOn, MatchFloat64AndIgnoreOtherRows) {
  constexpr int Rows = 8, PieceRows = 21;
  const HooksCase &shape = GetParam();
  const int length = isThorough() ? 16384 : 1024;
  Rig rig(graphOf(shape), {{length + 2 * kernels::CacheBlock, 2}});
  rig.poison();

  std::mt19937 random(5);
  Sequence sequence{.slot = 1};
  std::map<std::string, Table> inputs;
  const auto draw = [&](int count) {
    inputs = {{"q", randomTable(random, count, shape.heads * shape.size)},
              {"k", randomTable(random, count, shape.kvHeads * shape.size)},
              {"v", randomTable(random, count, shape.kvHeads * shape.size)}};
    for (const auto &[name, values] : inputs)
      rig.setInput(name, values);
    return sequence.rows(std::vector(count, 0));
  };
  const auto compare = [&](Mode mode, int count) {
    const std::vector<Row> rows = draw(count);
    Table got = rig.run(mode, rows);
    EXPECT_TRUE(isClose(got, rig.evaluator.run(rows), 4 * Float16Rounding))
        << count << " rows at " << sequence.position;
    return got;
  };

  // Each step straddles the end of a tile or a split, and the last two that of a chunk.
  for (const int start : {0, 60, 252, length - 7}) {
    while (sequence.position < start) {
      const int count = std::min(start - sequence.position, rig.plan.target.prefillRows);
      const std::vector<Row> rows = draw(count);
      rig.run(Mode::Prefill, rows, DraftContextEntry);
      rig.evaluator.run(rows, DraftContextEntry);
      sequence.prefilled(count);
    }
    compare(Mode::Score, PieceRows);
    const Table together = compare(Mode::Decode, Rows);
    const Table alone = rig.decodeRowByRow(sequence, inputs);
    EXPECT_TRUE(isIdentical(alone, together)) << "at " << start;
  }
}

INSTANTIATE_TEST_SUITE_P(, AttentionHooksOn, testing::ValuesIn(Cases),
                         testing::PrintToStringParamName());

} // namespace
