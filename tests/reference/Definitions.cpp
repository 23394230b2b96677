#include "tests/reference/Definitions.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

namespace mlxcel::reference {

using Values = std::span<const double>;

std::vector<Row> rowsOf(std::span<const int> tokens, int first, int slot, int pending) {
  std::vector<Row> rows;
  for (const int token : tokens) {
    const int position = first + static_cast<int>(rows.size());
    rows.push_back({token, slot, position, first, position + 1, pending});
  }
  return rows;
}

template <typename Value>
static double dot(Values a, const Value *b) {
  return std::inner_product(a.begin(), a.end(), b, 0.0);
}

static void softmaxInPlace(std::span<double> values) {
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (double &value : values)
    sum += value = std::exp(value - largest);
  for (double &value : values)
    value /= sum;
}

/// Stores the parts side by side at the row's position, and forgets all that came after it.
static Memory &remember(Memories &memories, const Row &row, std::initializer_list<Values> parts) {
  Memory &memory = memories[row.slot];
  if (row.position > std::ssize(memory.positions))
    fail("slot {} skips from position {} to {}", row.slot, memory.positions.size(), row.position);
  memory.positions.resize(row.position);
  std::vector<double> &entry = memory.positions.emplace_back();
  for (const Values part : parts)
    entry.insert(entry.end(), part.begin(), part.end());
  return memory;
}

std::vector<int> likeliestTokens(const Table &scores, const Table *tokens) {
  std::vector<int> likeliest;
  for (int64_t row = 0; row < scores.rows(); ++row) {
    const auto column = std::ranges::max_element(scores[row]) - scores[row].begin();
    likeliest.push_back(tokens ? int((*tokens)[row][column]) : int(column));
  }
  return likeliest;
}

Table proposals(const Table &scores, const Table *tokens) {
  constexpr int64_t Count = 4;
  const Table best = topK(scores, std::min(Count, scores.width));
  Table result(scores.rows(), 2 * Count);
  for (int64_t row = 0; row < scores.rows(); ++row)
    for (int64_t rank = 0; rank < Count; ++rank) {
      const auto column = int64_t(rank < best.width ? best[row][rank] : -1);
      const bool exists = column >= 0 && std::isfinite(scores[row][column]);
      result[row][rank] = !exists ? -1 : tokens ? (*tokens)[row][column] : double(column);
      result[row][Count + rank] = exists ? scores[row][column] : 0;
    }
  return result;
}

Table extendHead(const Table &logits, const Matrix &table, const Table &x,
                 std::span<const int> recent) {
  Table result = matmul(table, x, nullptr, false);
  const std::set known(recent.begin(), recent.end());
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int token = 0; token < result.width; ++token)
      if (token < logits.width)
        result[row][token] = logits[row][token];
      else if (!known.contains(token))
        result[row][token] = -std::numeric_limits<double>::infinity();
  return result;
}

Table gather(const Matrix &table, const Table &ids) {
  Table result(ids.rows(), ids.width * table.columns);
  for (size_t i = 0; i < ids.values.size(); ++i)
    std::copy_n(&table.values.at(int64_t(ids.values[i]) * table.columns), table.columns,
                &result.values[i * table.columns]);
  return result;
}

Table gather(const Matrix &table, Rows rows) {
  Table result(std::ssize(rows), table.columns);
  for (size_t row = 0; row < rows.size(); ++row)
    std::copy_n(&table.values.at(rows[row].token * table.columns), table.columns,
                result[row].begin());
  return result;
}

static uint64_t integerAt(const Table &limbs, int64_t index) {
  uint64_t value = 0;
  for (int limb = 3; limb >= 0; --limb)
    value = value * 65536 + uint64_t(limbs.values.at(4 * index + limb));
  return value;
}

Table hashGather(const Matrix &table, const Table &tokens, const Hashes &hashes) {
  const int64_t heads = hashes.sizes.width / 4, perLength = heads / (tokens.width - 1);
  Table result(tokens.rows(), heads * table.columns);
  for (int64_t row = 0; row < tokens.rows(); ++row)
    for (int64_t head = 0; head < heads; ++head) {
      uint64_t hash = 0;
      for (int64_t k = 0; k < 2 + head / perLength; ++k)
        hash ^= uint64_t(tokens[row][k]) * integerAt(hashes.multipliers, k);
      const uint64_t id = integerAt(hashes.offsets, head) + hash % integerAt(hashes.sizes, head);
      std::copy_n(&table.values.at(id * table.columns), table.columns,
                  &result[row][head * table.columns]);
    }
  return result;
}

Table matmul(const Matrix &weight, const Table &x, const Table *ids, bool summed) {
  const int64_t chosen = ids ? ids->width : 1;
  Table result(x.rows(), weight.rows * (summed ? 1 : chosen));
  for (int64_t row = 0; row < x.rows(); ++row) {
    for (int64_t k = 0; k < chosen; ++k) {
      const auto expert = static_cast<int64_t>(ids ? (*ids)[row][k] : 0);
      const Values input = x[row].subspan(summed ? k * weight.columns : 0, weight.columns);
      for (int64_t i = 0; i < weight.rows; ++i)
        result[row][summed ? i : k * weight.rows + i] +=
            dot(input, &weight.values[(expert * weight.rows + i) * weight.columns]);
    }
  }
  return result;
}

Table matmulPerHead(const Matrix &weight, const Table &x) {
  Table result(x.rows(), x.width / weight.columns * weight.rows);
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int64_t i = 0; i < result.width; ++i)
      result[row][i] = dot(x[row].subspan(i / weight.rows * weight.columns, weight.columns),
                           &weight.values[i * weight.columns]);
  return result;
}

Table topK(const Table &x, int64_t count) {
  Table ids(x.rows(), count);
  for (int64_t row = 0; row < x.rows(); ++row) {
    std::vector<int64_t> order(x.width);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](int64_t column) { return std::pair(-x[row][column], column); });
    std::copy_n(order.begin(), count, ids[row].begin());
  }
  return ids;
}

Table chosenValues(const Table &x, const Table &ids, bool softmax) {
  Table values(x.rows(), ids.width);
  for (int64_t row = 0; row < x.rows(); ++row) {
    for (int64_t k = 0; k < ids.width; ++k)
      values[row][k] = x[row][static_cast<size_t>(ids[row][k])];
    if (softmax)
      softmaxInPlace(values[row]);
  }
  return values;
}

std::vector<double> choiceErrors(const Table &x, const Table &ids) {
  const Table got = chosenValues(x, ids, false), best = chosenValues(x, topK(x, ids.width), false);
  std::vector<double> errors(x.rows());
  for (int64_t row = 0; row < x.rows(); ++row) {
    const double size = std::sqrt(dot(x[row], x[row].data()) / x.width);
    for (int64_t k = 0; k < ids.width; ++k) {
      const bool repeats = std::ranges::count(ids[row], ids[row][k]) > 1;
      const double error = repeats ? INFINITY : std::abs(got[row][k] - best[row][k]) / size;
      errors[row] = std::max(errors[row], error);
    }
  }
  return errors;
}

Table rmsNorm(const Table &x, int64_t span, double epsilon) {
  Table result = x;
  for (size_t first = 0; first < x.values.size(); first += span) {
    const Values run(&x.values[first], span);
    const double root = std::sqrt(dot(run, run.data()) / span + epsilon);
    for (int64_t i = 0; i < span; ++i)
      result.values[first + i] /= root;
  }
  return result;
}

Table rope(const Table &x, const Table &frequencies, int64_t distance, int64_t lag, Rows rows) {
  Table result = x;
  const int64_t size = frequencies.width;
  for (int64_t row = 0; row < x.rows(); ++row) {
    for (int64_t column = 0; column < x.width; ++column) {
      const int64_t d = column % size;
      const int64_t partner = (d / distance % 2 ? d - distance : d + distance) % size;
      const double angle = (rows[row].position - lag) * frequencies[row][d];
      result[row][column] =
          x[row][column] * std::cos(angle) + x[row][column - d + partner] * std::sin(angle);
    }
  }
  return result;
}

Table conv1d(const Table &x, const Table &weights, int64_t dilation, Memories &history, Rows rows) {
  Table result(x.rows(), x.width);
  const int64_t taps = weights.width / x.width;
  for (int64_t row = 0; row < x.rows(); ++row) {
    const Memory &memory = remember(history, rows[row], {x[row]});
    for (int64_t lag = 0; lag < taps && lag * dilation <= rows[row].position; ++lag)
      for (int64_t channel = 0; channel < x.width; ++channel)
        result[row][channel] += weights[row][channel * taps + taps - 1 - lag] *
                                memory.positions[rows[row].position - lag * dilation][channel];
  }
  return result;
}

std::vector<std::vector<double>> runScores(const Table &query, const Table &key, int64_t span,
                                           Memories &keys, Rows rows) {
  for (size_t row = 0; row < rows.size(); ++row)
    remember(keys, rows[row], {key[row]});
  std::vector<std::vector<double>> scores(rows.size());
  for (size_t row = 0; row < rows.size(); ++row)
    for (int64_t last = span - 1; last < rows[row].end; last += span) {
      const double *stored = keys[rows[row].slot].positions.at(last).data();
      double &score = scores[row].emplace_back();
      for (int64_t first = 0; first < query.width; first += key.width)
        score += std::max(0.0, dot(query[row].subspan(first, key.width), stored));
    }
  return scores;
}

static void sortBestFirst(std::vector<double> &ids, Values scores) {
  std::ranges::sort(ids, {}, [&](double id) { return std::pair(-scores[size_t(id)], id); });
}

std::vector<double> topRuns(Values scores, int64_t count) {
  std::vector<double> ids(std::max<size_t>(scores.size(), count));
  std::iota(ids.begin(), ids.end(), 0);
  if (std::ssize(scores) > count)
    sortBestFirst(ids, scores);
  ids.resize(count);
  std::ranges::sort(ids);
  return ids;
}

double runsError(Values scores, Values ids) {
  if (scores.size() <= ids.size())
    return std::ranges::equal(ids, topRuns(scores, std::ssize(ids))) ? 0 : INFINITY;
  if (!std::ranges::is_sorted(ids) || ids.back() >= double(scores.size()))
    return INFINITY;
  std::vector<double> bestFirst(ids.begin(), ids.end());
  sortBestFirst(bestFirst, scores);
  Table row, choice;
  row.append(scores);
  choice.append(bestFirst);
  return choiceErrors(row, choice).front();
}

constexpr int64_t Chunk = 32;

Table mixChunks(const Table &x, int64_t headSize, double factor) {
  Table result = x;
  for (size_t head = 0; head < x.values.size(); head += headSize)
    for (int64_t column = 0; column < headSize / Chunk * Chunk; ++column) {
      double sum = 0;
      for (unsigned other = 0; other < Chunk; ++other)
        sum += (std::popcount(other & unsigned(column)) % 2 ? -1 : 1) *
               x.values[head + column / Chunk * Chunk + other];
      result.values[head + column] = sum * factor;
    }
  return result;
}

Table keysAsCached(const Table &x, int64_t headSize, int bits) {
  return bits == 16 ? x
                    : mixChunks(valuesAsCached(mixChunks(x, headSize, 1), headSize, bits), headSize,
                                1.0 / Chunk);
}

Table valuesAsCached(Table x, int64_t headSize, int bits) {
  const double zero = 1 << (bits - 1);
  for (size_t head = 0; bits < 16 && head < x.values.size(); head += headSize)
    for (int64_t first = 0; first < headSize; first += Chunk) {
      const std::span chunk(&x.values[head + first], std::min(Chunk, headSize - first));
      const double extreme = std::ranges::max(
          chunk, {}, [](double value) { return std::pair(std::abs(value), -value); });
      const double scale = extreme / -zero;
      for (double &value : chunk)
        value = scale == 0 ? 0 : scale * std::min(std::nearbyint(value / scale), zero - 1);
    }
  return x;
}

void append(const Table &key, const Table &value, Memories &cache, Rows rows) {
  for (size_t row = 0; row < rows.size(); ++row)
    remember(cache, rows[row], {key[row], value[row]});
}

Table attend(const Table &query, const CacheShape &shape, Memories &cache, Rows rows,
             const SoftmaxHooks &hooks) {
  Table result(query.rows(), query.width);
  const int64_t size = shape.headSize, heads = query.width / size;
  for (int64_t row = 0; row < query.rows(); ++row) {
    const auto &positions = cache[rows[row].slot].positions;
    const int64_t end = rows[row].end;
    const int64_t begin = shape.window ? std::max<int64_t>(0, end - shape.window) : 0;
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t key = head / (heads / shape.heads) * size, value = key + shape.heads * size;
      std::vector<double> weights;
      for (int64_t position = begin; position < end; ++position) {
        double logit = dot(query[row].subspan(head * size, size), &positions.at(position)[key]);
        if (hooks.score)
          logit = hooks.score(head, rows[row].position, position, logit);
        const bool hidden = hooks.mask && !hooks.mask(head, rows[row].position, position);
        const int64_t run = position / hooks.span;
        const bool skipped = hooks.runs && run < end / hooks.span &&
                             !std::ranges::binary_search((*hooks.runs)[row], run);
        weights.push_back(hidden || skipped ? -INFINITY : logit);
      }
      if (hooks.sinks)
        weights.push_back(hooks.sinks->values.at(head));
      if (std::ranges::max(weights) == -INFINITY)
        continue;
      softmaxInPlace(weights);
      for (int64_t position = begin; position < end; ++position)
        for (int64_t i = 0; i < size; ++i)
          result[row][head * size + i] +=
              weights[position - begin] * positions[position][value + i];
    }
  }
  return result;
}

Table recurrence(const RecurrenceInputs &inputs, Memories &state, Rows rows) {
  const int64_t heads = inputs.decay.width, keySize = inputs.keySize;
  const int64_t valueSize = inputs.value.width / heads, keyHeads = inputs.key.width / keySize;
  const auto keyOf = [&](int64_t head) {
    return (inputs.tiled ? head % keyHeads : head / (heads / keyHeads)) * keySize;
  };
  // S is [heads, valueSize, keySize].
  const auto advance = [&](std::vector<double> &matrices, Values entry) {
    const Values key = entry, value = key.subspan(inputs.key.width);
    const Values decay = value.subspan(inputs.value.width), rate = decay.subspan(heads);
    for (int64_t column = 0; column < inputs.value.width; ++column) {
      const int64_t head = column / valueSize;
      const std::span<double> line(&matrices[column * keySize], keySize);
      for (double &element : line)
        element *= decay[head];
      const double change =
          inputs.rate ? rate[head] * (value[column] - dot(line, &key[keyOf(head)])) : value[column];
      for (int64_t i = 0; i < keySize; ++i)
        line[i] += key[keyOf(head) + i] * change;
    }
  };

  Table result(inputs.value.rows(), inputs.value.width);
  for (int64_t row = 0; row < result.rows(); ++row) {
    Memory &memory = remember(state, rows[row],
                              {inputs.key[row], inputs.value[row], inputs.decay[row],
                               inputs.rate ? (*inputs.rate)[row] : Values()});
    if (memory.matricesEnd > rows[row].position || memory.matrices.empty()) {
      memory.matrices.assign(result.width * keySize, 0);
      memory.matricesEnd = 0;
    }
    while (memory.matricesEnd <= rows[row].position)
      advance(memory.matrices, memory.positions[memory.matricesEnd++]);
    for (int64_t column = 0; column < result.width; ++column)
      result[row][column] = dot(inputs.query[row].subspan(keyOf(column / valueSize), keySize),
                                &memory.matrices[column * keySize]);
  }
  return result;
}

} // namespace mlxcel::reference
