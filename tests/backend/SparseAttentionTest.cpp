// The choice of runs, and attention over them, up to and far past the budget. The indexer's inputs
// are small whole numbers, so that its scores are exact on every target, and often tie.
#include "runtime/plan/Drafting.h"
#include "tests/backend/Rig.h"

#include <algorithm>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;
using kernels::UsualSequenceRows;

namespace {

struct SparseCase {
  const char *name;
  int64_t heads, kvHeads, size;
  int64_t indexHeads, indexSize, span, count;
  int length;
  std::string_view format = "f16";
};

std::ostream &operator<<(std::ostream &out, const SparseCase &each) { return out << each.name; }

/// With `attends` false it only fills the state.
void build(ir::Builder &builder, const SparseCase &shape, bool attends) {
  ir::State keys = builder.runKeys("index", shape.indexSize, shape.span);
  ir::State cache = builder.cache("cache", shape.kvHeads, shape.size, 0, shape.format);
  const Tensor indexQuery = builder.input("index q", shape.indexHeads * shape.indexSize);
  const ir::ChosenRuns runs =
      topRuns(indexQuery, builder.input("index k", shape.indexSize), keys, shape.count);
  const Tensor k = builder.input("k", shape.kvHeads * shape.size),
               v = builder.input("v", k.width());
  if (!attends)
    return ir::append(k, v, cache);
  const Tensor q = builder.input("q", shape.heads * shape.size);
  builder.sample(attention(q, k, v, cache, {.runs = runs}), /*greedy=*/true);
}

Graph graphOf(const SparseCase &shape) {
  GraphMaker maker;
  ir::Builder filler(maker.module, DraftContextEntry);
  build(filler, shape, false);
  build(maker.builder, shape, true);
  return maker.finish();
}

class SparseAttention : public testing::TestWithParam<SparseCase> {
protected:
  Table wholeNumbers(int rows, int64_t width) {
    Table table(rows, width);
    std::ranges::generate(table.values, [&] { return int(random() % 3) - 1; });
    return table;
  }

  /// Eighths, of which each chunk's largest is -1: a quantised cache holds them exactly.
  Table cacheable(int rows) {
    Table table(rows, shape.kvHeads * shape.size);
    for (size_t i = 0; i < table.values.size(); ++i)
      table.values[i] = i % kernels::CacheChunk ? (int(random() % 15) - 7) / 8.0 : -1;
    return table;
  }

  std::vector<Row> draw(int count) {
    const Table keys = cacheable(count);
    inputs = {{"index q", wholeNumbers(count, shape.indexHeads * shape.indexSize)},
              {"index k", wholeNumbers(count, shape.indexSize)},
              {"q", randomTable(random, count, shape.heads * shape.size, 0.5)},
              {"k", shape.format == "f16" ? keys : mixChunks(keys, shape.size, 0.25)},
              {"v", cacheable(count)}};
    for (const auto &[name, values] : inputs)
      rig.setInput(name, values);
    return sequence.rows(std::vector(count, 0));
  }

  void fillUpTo(int position) {
    while (sequence.position < position) {
      const int count = std::min(position - sequence.position, 256);
      std::vector<Row> rows = draw(count);
      for (Row &row : rows)
        row.end = 1; // Which spares it the choice.
      rig.run(Mode::Prefill, rows, DraftContextEntry);
      rig.evaluator.run(rows, DraftContextEntry);
      sequence.prefilled(count);
    }
  }

  Table compare(Mode mode, int count) {
    const std::vector<Row> rows = draw(count);
    const Table got = rig.run(mode, rows);
    EXPECT_TRUE(isClose(got, rig.evaluator.run(rows), 4 * Float16Rounding))
        << count << " rows at " << sequence.position;
    return got;
  }

  const SparseCase shape = GetParam();
  Rig rig{graphOf(shape), {.capacity = {shape.length + 2 * kernels::CacheBlock, 2}}};
  std::mt19937 random{11};
  Sequence sequence{.slot = 1};
  std::map<std::string, Table> inputs;
};

TEST_P(SparseAttention, MatchesFloat64PastItsBudget) {
  rig.poison();
  const int budget = int(shape.count * shape.span);
  // In turn, a decode step and a piece straddle the budget.
  for (const int position : {0, budget - 5, 3 * budget + 1, shape.length}) {
    fillUpTo(position);
    compare(Mode::Score, 21);
    const Table together = compare(Mode::Decode, UsualSequenceRows);
    const Table alone = rig.decodeRowByRow(sequence, inputs);
    EXPECT_TRUE(isIdentical(together, alone)) << "at " << position;
  }
}

INSTANTIATE_TEST_SUITE_P(, SparseAttention,
                         testing::Values(SparseCase{"published", 24, 2, 256, 4, 128, 4, 40, 700},
                                         SparseCase{"long", 2, 1, 32, 1, 32, 1, 300, 5200},
                                         SparseCase{"grouped_q8", 18, 1, 64, 9, 64, 2, 50, 400,
                                                    "q8_0"},
                                         SparseCase{"runs_q4", 2, 2, 96, 3, 32, 8, 9, 400, "q4_0"}),
                         testing::PrintToStringParamName());

} // namespace
