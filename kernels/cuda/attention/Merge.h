// How the splits of decode attention meet. Each block takes a ticket as it starts and posts its
// partial result to the mailbox. The holder of the last ticket knows that all the others are
// running or done, so it can poll for their words: one trip through L2, and no fence.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// The partial results of some adjacent heads of one row. A record is the split's sum of weights,
/// its greatest score, two unused words, then its weighted sum of values. The first word of a pair
/// is never posted as zero, and a record that is still zero reads as an empty split.
template <typename Shape, typename Tile>
class Partials {
  static constexpr int Quads = ceilDiv(Shape::HeadSize, 4);
  static constexpr int RecordWords = 4 + 4 * Quads;
  static constexpr int Batch = Tile::Batch; // Splits whose loads are in flight together.
  /// The tickets come first.
  static constexpr int HeadWords = 4 + roundUp(Tile::MaxSplits, Batch) * RecordWords;
  static_assert(MaxDecodeRows * Shape::Heads * HeadWords <= MailboxWords);

public:
  MLXCEL_INLINE Partials(const Arguments &args, int row, int firstHead, int heads, int splits)
      : words(args.counters + CounterCount + u32(row * Shape::Heads + firstHead) * HeadWords),
        row(row), firstHead(firstHead), heads(heads), splits(splits) {}

  /// One thread a block calls this, after its wait.
  MLXCEL_INLINE bool takeLastTicket() const {
    return splits == 1 || atomicAdd(words, 1U) == u32(splits - 1);
  }

  MLXCEL_INLINE u32 *record(u32 head, u32 split) const {
    return words + (head * HeadWords + 4 + split * RecordWords);
  }

  static MLXCEL_INLINE void postWeights(u32 *record, float sum, float greatest) {
    storeCoherent(record, nonZero(sum), math::asBits(greatest) ^ math::asBits(LowestScore));
  }

  static MLXCEL_INLINE void postValues(u32 *record, int column, float first, float second) {
    if (Shape::HeadSize % 32 == 0 || column < 4 * Quads)
      storeCoherent(record + 4 + column, nonZero(first), math::asBits(second));
  }

  /// Runs the epilogue, and leaves the mailbox zero.
  template <int Threads>
  MLXCEL_INLINE void merge(const Arguments &args) const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < u32(heads * Quads); i += Threads)
      mergeQuad(args, i / Quads, i % Quads * 4);
    __syncthreads();
#pragma unroll 1
    for (int head = 0; head < heads; ++head)
#pragma unroll 1
      for (int word = 4 * threadIdx.x; word < splits * RecordWords; word += 4 * Threads)
        storeVector<4>(record(head, 0) + word, {});
    if (threadIdx.x == 0)
      *words = 0;
  }

private:
  /// Zero travels as minus zero.
  static MLXCEL_INLINE u32 nonZero(float value) {
    return math::asBits(value) ? math::asBits(value) : 0x80000000U;
  }

  static MLXCEL_INLINE void receive(const u32 *record, u32 column, int expected,
                                    u32 (&weights)[Batch][2], u32 (&values)[Batch][4]) {
    const u32 *quad = record + 4 + column;
    bool arrived;
    do {
      arrived = true;
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        loadCoherent(weights[i], record + i * RecordWords);
        loadCoherent(values[i], quad + i * RecordWords);
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i)
        arrived &=
            (i >= expected) | ((weights[i][0] != 0) & (values[i][0] != 0) & (values[i][2] != 0));
    } while (!arrived);
  }

  MLXCEL_INLINE void mergeQuad(const Arguments &args, int head, int column) const {
    using Epilogue = typename Shape::Epilogue;
    const int start = (firstHead + head) * Shape::HeadSize + column;
    const auto exists = [&](int c) {
      return Shape::HeadSize % 4 == 0 || column + c < Shape::HeadSize;
    };
    typename Epilogue::Values results[4];
#pragma unroll
    for (int c = 0; c < 4; ++c)
      if (exists(c)) {
        Epilogue::prepare(args, row, start + c, results[c]);
        Epilogue::load(args, row, start + c, results[c]);
      }

    float greatest = LowestScore, total = 0, sum[4] = {};
#pragma unroll 1
    for (int first = 0; first < splits; first += Batch) {
      u32 weights[Batch][2], values[Batch][4];
      receive(record(head, first), column, splits - first, weights, values);
      const float before = greatest;
      float maxima[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        maxima[i] = math::asFloat(weights[i][1] ^ math::asBits(LowestScore));
        greatest = math::max(greatest, maxima[i]);
      }
      const float shrink = math::exp(before - greatest);
      total *= shrink;
#pragma unroll
      for (int c = 0; c < 4; ++c)
        sum[c] *= shrink;
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const float share = math::exp(maxima[i] - greatest);
        total = math::fma(share, math::asFloat(weights[i][0]), total);
#pragma unroll
        for (int c = 0; c < 4; ++c)
          sum[c] = math::fma(share, math::asFloat(values[i][c]), sum[c]);
      }
    }

    const float scale = math::divide(1.0F, total);
#pragma unroll
    for (int c = 0; c < 4; ++c)
      if (exists(c)) {
        results[c].anchor[0] = sum[c] * scale;
        Epilogue::store(args, row, start + c, results[c]);
      }
  }

  u32 *words;
  int row, firstHead, heads, splits;
};

} // namespace mlxcel::kernels::attention
