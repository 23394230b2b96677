// What the anchors and the named ops compute, in float64 and as plainly as it can be written.
// State keeps every position for ever, so a row may stand at any position up to the next new one.
#pragma once

#include "kernels/common/Arguments.h"
#include "tests/reference/Table.h"

#include <functional>
#include <map>

namespace mlxcel::reference {

using kernels::Row;
using Rows = std::span<const Row>;

/// Consecutive tokens of one slot, from position `first` on.
std::vector<Row> rowsOf(std::span<const int> tokens, int first = 0, int slot = 0, int pending = 0);

struct Matrix {
  int64_t rows = 0, columns = 0;
  std::vector<float> values; // [experts, rows, columns]
};

/// One named state of one slot.
struct Memory {
  std::vector<std::vector<double>> positions; // What each position left.
  std::vector<double> matrices;               // A recurrence's S,
  int matricesEnd = 0;                        // having taken the positions below this.
};
using Memories = std::map<int, Memory>; // By slot.

Table gather(const Matrix &table, Rows rows);
Table gather(const Matrix &table, const Table &ids);
/// Each row's first best column, or what `tokens` holds there.
std::vector<int> likeliestTokens(const Table &scores, const Table *tokens);
/// At temperature 0: each row's four likeliest tokens, and then their scores.
Table proposals(const Table &scores, const Table *tokens);
Table extendHead(const Table &logits, const Matrix &table, const Table &x,
                 std::span<const int> recent);
/// Its integers, from the limbs that the IR holds them as.
struct Hashes {
  const Table &multipliers, &sizes, &offsets;
};
Table hashGather(const Matrix &table, const Table &tokens, const Hashes &hashes);
/// `ids` is null without experts.
Table matmul(const Matrix &weight, const Table &x, const Table *ids, bool summed);
Table matmulPerHead(const Matrix &weight, const Table &x);
/// Each row's `count` largest columns, the largest first.
Table topK(const Table &x, int64_t count);
Table chosenValues(const Table &x, const Table &ids, bool softmax);
/// How far each row's `ids` are from its `topK`: the most by which a k-th choice's score differs
/// from the k-th largest, relative to the size of the scores. Infinite if an id comes twice.
std::vector<double> choiceErrors(const Table &x, const Table &ids);
Table rmsNorm(const Table &x, int64_t span, double epsilon);
Table rope(const Table &x, const Table &frequencies, int64_t distance, int64_t lag, Rows rows);
Table conv1d(const Table &x, const Table &weights, int64_t dilation, Memories &history, Rows rows);

/// Stores the keys, and gives each row's score for each of its whole runs.
std::vector<std::vector<double>> runScores(const Table &query, const Table &key, int64_t span,
                                           Memories &keys, Rows rows);
std::vector<double> topRuns(std::span<const double> scores, int64_t count);
/// As one of `choiceErrors`, but for ids in the order of their runs.
double runsError(std::span<const double> scores, std::span<const double> ids);

struct CacheShape {
  int64_t heads, headSize, window;
};
/// The Walsh-Hadamard transform of each whole run of 32 columns of a head, times `factor`.
Table mixChunks(const Table &x, int64_t headSize, double factor);
// What a cache of `bits` makes of them, but for float16's own rounding.
Table keysAsCached(const Table &x, int64_t headSize, int bits);
Table valuesAsCached(Table x, int64_t headSize, int bits);
void append(const Table &key, const Table &value, Memories &cache, Rows rows);
/// Each may be empty. `query` and `key` are positions.
struct SoftmaxHooks {
  std::function<double(int64_t head, int64_t query, int64_t key, double product)> score;
  std::function<bool(int64_t head, int64_t query, int64_t key)> mask;
  const Table *sinks = nullptr;
  const Table *runs = nullptr;
  int64_t span = 1;
};
Table attend(const Table &query, const CacheShape &shape, Memories &cache, Rows rows,
             const SoftmaxHooks &hooks = {});

struct RecurrenceInputs {
  const Table &query, &key, &value, &decay;
  const Table *rate;
  int64_t keySize;
  bool tiled;
};
Table recurrence(const RecurrenceInputs &inputs, Memories &state, Rows rows);

} // namespace mlxcel::reference
