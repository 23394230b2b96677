// How the splits of decode attention meet. Each block takes a ticket as it starts and posts its
// partial result to the mailbox. The holder of the last ticket knows that all the others are
// running or done, so it can poll for their words: one trip through L2, and no fence.
//
// A block merges at most `Batch` results, whose loads are in flight together. More splits than that
// form a tree, in which a merged batch is posted and ticketed as a split is.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// The partial results of some adjacent heads of one row. A record is a sum of weights, the
/// greatest score, a batch's tickets, an unused word, then a weighted sum of values. The first word
/// of a pair is never posted as zero, and a record that is still zero reads as an empty split.
template <typename Shape, typename Tile>
class Partials {
  static constexpr int Quads = ceilDiv(Shape::HeadSize, 4);
  static constexpr int RecordWords = 4 + 4 * Quads, TicketWord = 2;
  static constexpr int HeadWords = Tile::Records * RecordWords;
  static constexpr u32 Batch = Tile::Batch;
  /// A thread merges a share of a head. Each round of shares is a trip to L2, so in the widest
  /// heads, whose blocks have registers to spare, a share is two quads.
  static constexpr int ShareQuads = Quads > 128 && Quads % 2 == 0 ? 2 : 1;
  static constexpr int Shares = Quads / ShareQuads;
  static_assert(Shape::Heads * HeadWords <= MailboxWordsPerRow);

  /// Result `index` of a level of `count`, whose records begin at `start`.
  struct Node {
    u32 start, index, count;

    MLXCEL_INLINE u32 record() const { return start + index; }
    MLXCEL_INLINE u32 batch() const { return start + index / Batch * Batch; }
    MLXCEL_INLINE u32 siblings() const {
      const u32 rest = start + count - batch();
      return rest < Batch ? rest : Batch;
    }
    MLXCEL_INLINE bool isTop() const { return Tile::MaxSplits <= Batch || count <= Batch; }
    MLXCEL_INLINE Node parent() const {
      const u32 batches = (count + Batch - 1) / Batch;
      return {start + batches * Batch, index / Batch, batches};
    }
  };

public:
  MLXCEL_INLINE Partials(const Arguments &args, int row, int firstHead, int heads, u32 split,
                         u32 splits)
      : words(args.counters + CounterCount + u32(row * Shape::Heads + firstHead) * HeadWords),
        row(row), firstHead(firstHead), heads(heads), leaf{0, split, splits} {}

  /// One thread a block calls this after its wait, and later `levelsToMerge`.
  MLXCEL_INLINE u32 takeTicket() const { return takeTicket(leaf); }

  MLXCEL_INLINE int levelsToMerge(u32 ticket) const {
    int levels = 0;
    for (Node node = leaf; ticket == node.siblings() - 1; ticket = takeTicket(node)) {
      ++levels;
      if (node.isTop())
        break;
      node = node.parent();
    }
    return levels;
  }

  MLXCEL_INLINE u32 *ownRecord(u32 head) const { return at(head, leaf.record()); }

  static MLXCEL_INLINE void postWeights(u32 *record, float sum, float greatest) {
    storeCoherent(record, nonZero(sum), math::asBits(greatest) ^ math::asBits(LowestScore));
  }

  static MLXCEL_INLINE void postValues(u32 *record, int column, float first, float second) {
    if (Shape::HeadSize % 32 == 0 || column < 4 * Quads)
      storeCoherent(record + 4 + column, nonZero(first), math::asBits(second));
  }

  /// At the top it runs the epilogue. It leaves what it has read zero.
  template <int Threads>
  MLXCEL_INLINE void merge(const Arguments &args, int levels) const {
#pragma unroll 1
    for (Node node = leaf; levels > 0; --levels, node = node.parent()) {
#pragma unroll 1
      for (u32 i = threadIdx.x; i < u32(heads * Shares); i += Threads)
        mergeShare(args, node, i / Shares, i % Shares * 4);
      __syncthreads();
      if (threadIdx.x < heads * Batch)
        storeVector<4>(at(threadIdx.x / Batch, node.batch() + threadIdx.x % Batch), {});
    }
  }

private:
  /// Zero travels as minus zero.
  static MLXCEL_INLINE u32 nonZero(float value) {
    return math::asBits(value) ? math::asBits(value) : 0x80000000U;
  }

  MLXCEL_INLINE u32 *at(u32 head, u32 record) const {
    return words + (head * HeadWords + record * RecordWords);
  }

  MLXCEL_INLINE u32 takeTicket(const Node &node) const {
    return atomicAdd(at(0, node.batch()) + TicketWord, 1U);
  }

  /// What a batch's records hold of one share.
  struct Received {
    u32 weights[Batch][2], values[ShareQuads][Batch][4];
  };

  static MLXCEL_INLINE int quadStart(int column, int quad) { return column + quad * 4 * Shares; }

  static MLXCEL_INLINE void receive(const u32 *record, int column, u32 expected, Received &to) {
    bool arrived;
    do {
      arrived = true;
#pragma unroll
      for (u32 i = 0; i < Batch; ++i) {
        loadCoherent(to.weights[i], record + i * RecordWords);
#pragma unroll
        for (int quad = 0; quad < ShareQuads; ++quad)
          loadCoherent(to.values[quad][i], record + i * RecordWords + 4 + quadStart(column, quad));
      }
#pragma unroll
      for (u32 i = 0; i < Batch; ++i) {
        bool isWhole = to.weights[i][0] != 0;
#pragma unroll
        for (const auto &values : to.values)
          isWhole &= (values[i][0] != 0) & (values[i][2] != 0);
        arrived &= (i >= expected) | isWhole;
      }
    } while (!arrived);
  }

  MLXCEL_INLINE void mergeShare(const Arguments &args, const Node &node, int head,
                                int column) const {
    using Epilogue = typename Shape::Epilogue;
    typename Epilogue::Values results[ShareQuads][4];
    const auto eachResult = [&](auto &&body) {
#pragma unroll
      for (int quad = 0; quad < ShareQuads; ++quad)
#pragma unroll
        for (int c = 0; c < 4; ++c)
          if (const int own = quadStart(column, quad) + c;
              Shape::HeadSize % 4 == 0 || own < Shape::HeadSize)
            body((firstHead + head) * Shape::HeadSize + own, quad, c);
    };
    eachResult([&](int place, int quad, int c) {
      Epilogue::prepare(args, row, place, results[quad][c]);
      Epilogue::load(args, row, place, results[quad][c]);
    });

    u32 *record = at(head, node.batch());
    Received received;
    receive(record, column, node.siblings(), received);
    float maxima[Batch], greatest = LowestScore, total = 0, sums[ShareQuads][4] = {};
#pragma unroll
    for (u32 i = 0; i < Batch; ++i) {
      maxima[i] = math::asFloat(received.weights[i][1] ^ math::asBits(LowestScore));
      greatest = math::max(greatest, maxima[i]);
    }
#pragma unroll
    for (u32 i = 0; i < Batch; ++i) {
      const float weight = math::exp(maxima[i] - greatest);
      total = math::fma(weight, math::asFloat(received.weights[i][0]), total);
#pragma unroll
      for (int c = 0; c < 4 * ShareQuads; ++c)
        sums[c / 4][c % 4] =
            math::fma(weight, math::asFloat(received.values[c / 4][i][c % 4]), sums[c / 4][c % 4]);
    }

    if (node.isTop()) {
      const float scale = Shape::Softmax::normaliser(args, firstHead + head, greatest, total);
      eachResult([&](int place, int quad, int c) {
        results[quad][c].anchor[0] = sums[quad][c] * scale;
        Epilogue::store(args, row, place, results[quad][c]);
      });
    } else {
      u32 *parent = at(head, node.parent().record());
#pragma unroll
      for (int c = 0; c < 4 * ShareQuads; c += 2)
        postValues(parent, quadStart(column, c / 4) + c % 4, sums[c / 4][c % 4],
                   sums[c / 4][c % 4 + 1]);
      if (column == 0)
        postWeights(parent, total, greatest);
    }
#pragma unroll
    for (u32 i = 0; i < Batch * ShareQuads; ++i)
      storeVector<4>(record + i % Batch * RecordWords + 4 + quadStart(column, i / Batch), {});
  }

  u32 *words;
  int row, firstHead, heads;
  Node leaf;
};

} // namespace mlxcel::kernels::attention
