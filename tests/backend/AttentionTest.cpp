// The attention skeleton, with each kind of cache, against float64.
#include "runtime/plan/Drafting.h"
#include "tests/backend/SkeletonChecks.h"

#include <array>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;
using kernels::UsualSequenceRows;

namespace {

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
    const Table together = compare(Mode::Decode, UsualSequenceRows);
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
                    AttentionCase{"padded_72", 4, 4, 72, 0, "f16"},
                    AttentionCase{"latent", 9, 1, 576, 0, "f16", 0, true},
                    AttentionCase{"latent_long_splits", 1, 1, 64, 0, "f16", 1, true},
                    AttentionCase{"latent_q8", 3, 1, 96, 0, "q8_0", 0, true},
                    AttentionCase{"latent_q4", 2, 1, 64, 203, "q4_0", 0, true}),
    testing::PrintToStringParamName());

} // namespace
