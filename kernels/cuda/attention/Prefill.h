// Flash attention over a piece of one sequence, after a phase that has appended its keys and values
// and put its queries in the scratch. A block takes one KV head and some of its queries, which are
// numbered row by row and head by head. A warp takes 16 of them.
//
// Tile: Positions a tile; Slices: how many warps share out the columns of a head; and RowQueries,
// which in sparse attention pads a row's queries to whole blocks.
#pragma once

#include "kernels/cuda/attention/Tiles.h"

namespace mlxcel::kernels::attention {

constexpr int PrefillThreads = 128;

template <typename Shape>
MLXCEL_INLINE u16 *stagedQuery(const Arguments &args, int row, int head) {
  return scratchAt<u16>(args, 0) + (u64(row) * Shape::Heads + head) * PaddedSize<Shape>;
}

/// A job.
template <typename Shape>
MLXCEL_INLINE void stageQueries(const Arguments &args, int row, int block) {
  const int head = block * JobWarps + warpIndex();
  if (head >= Shape::Heads)
    return;
  Head<typename Shape::Query, Shape::HeadSize> query(args, row, head);
  u16 *to = stagedQuery<Shape>(args, row, head);
  writeQuery<Shape::MixesKeys>(query, to);
  query.store(args);
  for (int column = Shape::HeadSize + laneIndex(); column < PaddedSize<Shape>; column += 32)
    to[column] = 0;
}

template <typename Shape, typename Tile>
class Prefill {
  static constexpr int Group = Shape::Heads / Shape::KvHeads, RowQueries = Tile::RowQueries;
  static constexpr int Padded = PaddedSize<Shape>, Stride = Pitch<Shape>;
  static constexpr int Positions = Tile::Positions;
  static constexpr int Queries = PrefillThreads / 2 / Tile::Slices;
  static constexpr int SliceColumns = Padded / Tile::Slices;
  static constexpr bool IsLatent = Shape::Sides == 1;

  union Shared {
    struct {
      /// A buffer for each side. A latent cache's tiles take turns.
      Tiles<Shape, Positions, 2> tiles;
      u16 queries[Queries][Stride];
    } in;
    float out[Queries][Stride];
  };

public:
  /// The last queries see the most, so they start first.
  explicit MLXCEL_INLINE Prefill(const Arguments &args)
      : args(args), shared(sharedAfterPlaces<Shape, Shared, Tile::SharedBytes>()),
        kvHead(blockIdx.x % Shape::KvHeads),
        firstQuery((gridDim.x - 1 - blockIdx.x) / Shape::KvHeads * Queries) {}

  MLXCEL_INLINE void run() {
    const Cache<Shape> cache(args, args.rows[0].slot, kvHead);
    const int firstEnd = endOf(0), lastEnd = endOf(Queries - 1);
    const int begin = firstVisible<Shape>(firstEnd);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      end[half] = endOf(laneQuery(half));
    clearPadding<Shape, PrefillThreads, decltype(shared.in.tiles)::Rows>(shared.in.tiles.halves[0]);
    auto pages = cache.template pagesAt<Positions>(begin);
    auto nextPages = cache.template pagesAt<Positions>(begin + Positions);
    waitForPredecessor();
    if constexpr (Shape::IsSparse)
      cache.template findRuns<PrefillThreads>(args, rowOf(0));

    const auto fetch = [&](u32 buffer, Side side, int first) {
      shared.in.tiles.template fetch<PrefillThreads>(cache, pages, buffer, side, first, lastEnd);
    };
    fetchQueries();
    fetch(0, Keys, begin);
#pragma unroll 1
    for (int first = begin; first < lastEnd; first += Positions) {
      const u32 keys = IsLatent ? u32(first - begin) / Positions % 2 : 0,
                values = IsLatent ? keys : 1;
      finishCopies();
      if constexpr (!IsLatent)
        fetch(values, Values, first);
      shared.in.tiles.template open<PrefillThreads>(keys, first);
      pages = nextPages;
      if constexpr (IsLatent)
        fetch(1 - keys, Keys, first + Positions);
      nextPages = cache.template pagesAt<Positions>(first + 2 * Positions);

      float scores[Positions / 8][4] = {};
      score(scores, keys);
      if constexpr (Shape::Softmax::HasHooks)
        runPairHooks(scores, first);
      if (first + Positions > firstEnd || first < firstVisible<Shape>(lastEnd))
        mask(scores, first);
      if constexpr (!IsLatent) {
        finishCopies();
        fetch(keys, Keys, first + Positions);
        shared.in.tiles.template open<PrefillThreads>(values, first);
      }
      weigh(scores);
      accumulate(scores, values, lastEnd - first);
    }
    finishCopies();
    finish();
  }

private:
  static MLXCEL_INLINE void finishCopies() {
    commitCopies();
    waitForCopies<0>();
    __syncthreads();
  }

  static MLXCEL_INLINE int warpQuery() { return warpIndex() / Tile::Slices * 16; }
  /// One of the two queries whose scores this lane holds.
  static MLXCEL_INLINE int laneQuery(int half) { return warpQuery() + laneIndex() / 4 + 8 * half; }
  static MLXCEL_INLINE int warpColumn() { return warpIndex() % Tile::Slices * SliceColumns; }

  /// Queries past the piece's end repeat its last row.
  MLXCEL_INLINE int rowOf(u32 query) const {
    const int row = (firstQuery + query) / RowQueries;
    return row < args.rowCount ? row : args.rowCount - 1;
  }
  MLXCEL_INLINE int headOf(u32 query) const {
    return kvHead * Group + (isPadding(query) ? 0 : (firstQuery + query) % RowQueries);
  }
  MLXCEL_INLINE bool isPadding(u32 query) const {
    return RowQueries > Group && (firstQuery + query) % RowQueries >= Group;
  }
  MLXCEL_INLINE int endOf(u32 query) const {
    return Shape::Runs::seen(args.rows[rowOf(query)].end);
  }

  MLXCEL_INLINE void fetchQueries() {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < Queries * Padded / 8; i += PrefillThreads) {
      const u32 query = i / (Padded / 8), column = i % (Padded / 8) * 8;
      copyAsync(&shared.in.queries[query][column],
                stagedQuery<Shape>(args, rowOf(query), headOf(query)) + column);
    }
  }

  MLXCEL_INLINE void score(float (&scores)[Positions / 8][4], u32 buffer) {
    const int lane = laneIndex();
#pragma unroll 4
    for (int column = 0; column < Padded; column += 16) {
      u32 query[4];
      loadMatrices(query, &shared.in.queries[warpQuery() + lane % 16][column + lane / 16 * 8]);
#pragma unroll
      for (int run = 0; run < Positions / 8; run += 2) {
        u32 key[4];
        loadMatrices(key, shared.in.tiles.rows(buffer) +
                              (8 * run + lane / 16 * 8 + lane % 8) * Stride + column + (lane & 8));
        mmaHalf(scores[run], query, key[0], key[1]);
        mmaHalf(scores[run + 1], query, key[2], key[3]);
      }
    }
  }

  MLXCEL_INLINE void runPairHooks(float (&scores)[Positions / 8][4], int first) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int head = headOf(laneQuery(half)), query = args.rows[rowOf(laneQuery(half))].position;
#pragma unroll
      for (int run = 0; run < Positions / 8; ++run)
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          float &own = scores[run][2 * half + i];
          own = Shape::Softmax::logit(args, head, query, first + 8 * run + laneIndex() % 4 * 2 + i,
                                      own);
        }
    }
  }

  MLXCEL_INLINE void mask(float (&scores)[Positions / 8][4], int first) {
#pragma unroll
    for (int run = 0; run < Positions / 8; ++run)
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int position = first + 8 * run + laneIndex() % 4 * 2 + i % 2;
        if (position >= end[i / 2] || position < firstVisible<Shape>(end[i / 2]))
          scores[run][i] = -math::infinity();
      }
  }

  /// Turns scores into weights.
  MLXCEL_INLINE void weigh(float (&scores)[Positions / 8][4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float best = greatest[half];
#pragma unroll
      for (int run = 0; run < Positions / 8; ++run)
        best = math::max(best, math::max(scores[run][2 * half], scores[run][2 * half + 1]));
      best = laneReduce<true, 4>(best);
      const float shrink = math::exp(greatest[half] - best);
      greatest[half] = best;
      total[half] *= shrink;
#pragma unroll
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
#pragma unroll
        for (int run = 0; run < Positions / 8; ++run) {
          scores[run][i] = math::exp(scores[run][i] - best);
          total[half] += scores[run][i];
        }
#pragma unroll
        for (int run = 0; run < SliceColumns / 8; ++run)
          sum[run][i] *= shrink;
      }
    }
  }

  /// Positions from `fetched` on repeat the last, so that their zero weights meet no NaN.
  MLXCEL_INLINE void accumulate(const float (&weights)[Positions / 8][4], u32 buffer, int fetched) {
    const int lane = laneIndex();
#pragma unroll
    for (int run = 0; run < Positions / 8; run += 2) {
      u32 packed[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        packed[i] =
            packHalves(weights[run + i / 2][i % 2 * 2], weights[run + i / 2][i % 2 * 2 + 1]);
      const int index = 8 * run + lane % 16;
      const u16 *values = shared.in.tiles.rows(buffer) +
                          (index < fetched ? index : fetched - 1) * Stride + warpColumn() +
                          lane / 16 * 8;
#pragma unroll
      for (int column = 0; column < SliceColumns; column += 16) {
        u32 value[4];
        loadMatrices<true>(value, values + column);
        mmaHalf(sum[column / 8], packed, value[0], value[1]);
        mmaHalf(sum[column / 8 + 1], packed, value[2], value[3]);
      }
    }
  }

  /// Through shared memory, so that the epilogue is one short loop with coalesced accesses.
  MLXCEL_INLINE void finish() {
    const int lane = laneIndex();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float scale = Shape::Softmax::normaliser(args, headOf(laneQuery(half)), greatest[half],
                                                     laneReduce<false, 4>(total[half]));
      float *to = &shared.out[warpQuery() + lane / 4 + 8 * half][warpColumn() + lane % 4 * 2];
#pragma unroll
      for (int run = 0; run < SliceColumns / 8; ++run)
        storeVector<2>(to + 8 * run, {sum[run][2 * half] * scale, sum[run][2 * half + 1] * scale});
    }
    __syncthreads();

    constexpr int Size = Shape::HeadSize;
#pragma unroll 1
    for (int query = warpIndex();
         query < Queries && firstQuery + query < args.rowCount * RowQueries && !isPadding(query);
         query += PrefillThreads / 32) {
      Columns<typename Shape::Epilogue, Size, 32> results(rowOf(query), headOf(query) * Size, lane);
      results.prepare(args);
      results.load(args);
      results.each([&](auto &result, u32 column) { result.anchor[0] = shared.out[query][column]; });
      results.store(args);
    }
  }

  const Arguments &args;
  Shared &shared;
  const int kvHead, firstQuery;

  // Of the warp's queries lane / 4 and 8 + lane / 4.
  int end[2] = {};
  float greatest[2] = {LowestScore, LowestScore};
  float total[2] = {};
  float sum[SliceColumns / 8][4] = {};
};

} // namespace mlxcel::kernels::attention
