// How the splits of decode attention meet. Each block takes a ticket as it starts and posts its
// partial result to the mailbox. The holder of the last ticket knows that all the others are
// running or done, so it can poll for their words: one trip through L2, and no fence.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// The partial results of some adjacent heads of one row. A record is the split's greatest score,
/// its sum of weights, two unused words, then its weighted sum of values.
template <typename Shape, typename Tile>
class Partials {
  static constexpr int Quads = ceilDiv(Shape::HeadSize, 4);
  static constexpr int RecordWords = 4 + 4 * Quads;
  static constexpr int HeadWords = 4 + Tile::MaxSplits * RecordWords; // The tickets come first.
  static_assert(MaxDecodeRows * Shape::Heads * HeadWords <= MailboxWords);

public:
  MLXCEL_INLINE Partials(const Arguments &args, int row, int firstHead, int heads, int splits)
      : words(args.counters + CounterCount + (row * Shape::Heads + firstHead) * HeadWords),
        row(row), firstHead(firstHead), heads(heads), splits(splits) {}

  /// One thread a block calls this, after its wait.
  MLXCEL_INLINE bool takeLastTicket() const {
    return splits == 1 || atomicAdd(words, 1U) == u32(splits - 1);
  }

  MLXCEL_INLINE void postWeights(int head, int split, float greatest, float sum) const {
    storeCoherent(record(head, split), nonZero(greatest), nonZero(sum));
  }

  MLXCEL_INLINE void postValues(int head, int split, int column, float first, float second) const {
    if (column < 4 * Quads)
      storeCoherent(record(head, split) + 4 + column, nonZero(first), nonZero(second));
  }

  /// Runs the epilogue, and leaves the mailbox zero.
  template <int Threads>
  MLXCEL_INLINE void merge(const Arguments &args) const {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < u32(heads * Quads); i += Threads)
      mergeQuad(args, i / Quads, i % Quads * 4);
    __syncthreads();
#pragma unroll 1
    for (int head = warpIndex(); head < heads; head += Threads / 32)
#pragma unroll 1
      for (u32 *word = record(head, 0) + 4 * laneIndex(); word < record(head, splits); word += 128)
        storeVector<4>(word, {});
    if (threadIdx.x == 0)
      *words = 0;
  }

private:
  /// Splits whose loads are in flight together.
  static constexpr int Batch = Tile::MaxSplits < 10 ? Tile::MaxSplits : 10;

  /// Zero travels as minus zero.
  static MLXCEL_INLINE u32 nonZero(float value) {
    return math::asBits(value) ? math::asBits(value) : 0x80000000U;
  }

  MLXCEL_INLINE u32 *record(int head, int split) const {
    return words + head * HeadWords + 4 + split * RecordWords;
  }

  /// Splits past the last repeat it.
  MLXCEL_INLINE void receive(int head, int column, int first, u32 (&weights)[Batch][2],
                             u32 (&values)[Batch][4]) const {
    bool arrived;
    do {
      arrived = true;
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const u32 *from = record(head, first + i < splits ? first + i : splits - 1);
        loadCoherent(weights[i], from);
        loadCoherent(values[i], from + 4 + column);
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i)
        arrived &= (weights[i][0] != 0) & (weights[i][1] != 0) & (values[i][0] != 0) &
                   (values[i][1] != 0) & (values[i][2] != 0) & (values[i][3] != 0);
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
      receive(head, column, first, weights, values);
      const float before = greatest;
#pragma unroll
      for (int i = 0; i < Batch; ++i)
        greatest = math::max(greatest, math::asFloat(weights[i][0]));
      const float shrink = math::exp(before - greatest);
      total *= shrink;
#pragma unroll
      for (int c = 0; c < 4; ++c)
        sum[c] *= shrink;
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const float factor = math::exp(math::asFloat(weights[i][0]) - greatest);
        const float share = first + i < splits ? factor : 0.0F;
        total = math::fma(share, math::asFloat(weights[i][1]), total);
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
