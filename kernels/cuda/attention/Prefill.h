// Flash attention over a piece of one sequence, after a phase that has appended its keys and values
// and put its queries in the scratch. A block takes one KV head and some of its queries, which are
// numbered row by row and head by head. A warp takes `Bands` of 16.
//
// Tile: Positions a tile; Bands; Slices: how many warps share out the columns of a head; and
// RowQueries, which in sparse attention pads a row's queries to whole blocks.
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
  static constexpr int Positions = Tile::Positions, Bands = Tile::Bands, LaneQueries = 2 * Bands;
  static constexpr int Queries = Bands * PrefillThreads / 2 / Tile::Slices;
  /// Whole fragments of padding add nothing, unless keys were mixed with it.
  static constexpr int Used =
      Shape::CacheBits == 16 && Tile::Slices == 1 ? roundUp(Shape::HeadSize, 16) : Padded;
  static constexpr int SliceColumns = Used / Tile::Slices;
  static constexpr bool IsLatent = Shape::Sides == 1;
  /// Weights then stay below 3,000, which float16 holds.
  static constexpr float Slack = 8;
  using Scores = float[Bands][Positions / 8][4];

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
    const int begin = beginOf(0), lastBegin = beginOf(Queries - 1);
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own) {
      end[own] = endOf(laneQuery(own));
      base[own] = LowestScore;
    }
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

      Scores scores = {};
      score(scores, keys);
      if constexpr (Shape::Softmax::HasHooks)
        runPairHooks(scores, first);
      if (first + Positions > firstEnd || first < lastBegin)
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

  static MLXCEL_INLINE int warpQuery() { return warpIndex() / Tile::Slices * 16 * Bands; }
  /// One of the queries whose scores this lane holds.
  static MLXCEL_INLINE int laneQuery(int own) { return warpQuery() + laneIndex() / 4 + 8 * own; }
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

  MLXCEL_INLINE int beginOf(u32 query) const {
    return firstVisible<Shape>(windowEnd(args.rows[rowOf(query)]));
  }

  MLXCEL_INLINE void fetchQueries() {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < Queries * Padded / 8; i += PrefillThreads) {
      const u32 query = i / (Padded / 8), column = i % (Padded / 8) * 8;
      copyAsync(&shared.in.queries[query][column],
                stagedQuery<Shape>(args, rowOf(query), headOf(query)) + column);
    }
  }

  MLXCEL_INLINE void score(Scores &scores, u32 buffer) {
    const int lane = laneIndex();
#pragma unroll(Used < 128 ? Used / 16 : 4)
    for (int column = 0; column < Used; column += 16) {
      u32 queries[Bands][4];
#pragma unroll
      for (int band = 0; band < Bands; ++band)
        loadMatrices(
            queries[band],
            &shared.in.queries[warpQuery() + 16 * band + lane % 16][column + lane / 16 * 8]);
#pragma unroll
      for (int run = 0; run < Positions / 8; run += 2) {
        u32 key[4];
        loadMatrices(key, shared.in.tiles.rows(buffer) +
                              (8 * run + lane / 16 * 8 + lane % 8) * Stride + column + (lane & 8));
#pragma unroll
        for (int band = 0; band < Bands; ++band) {
          mmaHalf(scores[band][run], queries[band], key[0], key[1]);
          mmaHalf(scores[band][run + 1], queries[band], key[2], key[3]);
        }
      }
    }
  }

  /// Calls `body(score, position)` for this lane's scores of one of its queries.
  template <typename Body>
  static MLXCEL_INLINE void eachScore(Scores &scores, int own, int first, Body &&body) {
#pragma unroll
    for (int run = 0; run < Positions / 8; ++run)
#pragma unroll
      for (int i = 0; i < 2; ++i)
        body(scores[own / 2][run][own % 2 * 2 + i], first + 8 * run + laneIndex() % 4 * 2 + i);
  }

  MLXCEL_INLINE void runPairHooks(Scores &scores, int first) {
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own) {
      const int head = headOf(laneQuery(own)), query = args.rows[rowOf(laneQuery(own))].position;
      eachScore(scores, own, first, [&](float &score, int position) {
        score = Shape::Softmax::logit(args, head, query, position, score);
      });
    }
  }

  MLXCEL_INLINE void mask(Scores &scores, int first) {
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own) {
      const int begin = beginOf(laneQuery(own));
      eachScore(scores, own, first, [&](float &score, int position) {
        if (position >= end[own] || position < begin)
          score = -math::infinity();
      });
    }
  }

  /// Turns scores into weights. They are relative to a query's `base`, which may lag behind its
  /// greatest score by `Slack`. So after the first few tiles it seldom moves, and lanes need not
  /// compare notes.
  MLXCEL_INLINE void weigh(Scores &scores) {
    float bests[LaneQueries];
    bool outgrown = false;
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own) {
      bests[own] = -math::infinity();
      eachScore(scores, own, 0,
                [&](float score, int) { bests[own] = math::max(bests[own], score); });
      outgrown |= bests[own] > base[own] + Slack;
    }
    if (__any_sync(AllLanes, outgrown)) {
#pragma unroll
      for (int own = 0; own < LaneQueries; ++own)
        rebase(own, laneReduce<true, 4>(bests[own]));
    }
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own)
      eachScore(scores, own, 0, [&](float &score, int) {
        score = math::exp(score - base[own]);
        total[own] += score;
      });
  }

  MLXCEL_INLINE void rebase(int own, float best) {
    const float next = best > base[own] + Slack ? best : base[own];
    const float shrink = math::exp(base[own] - next);
    base[own] = next;
    total[own] *= shrink;
#pragma unroll
    for (int i = 0; i < SliceColumns / 4; ++i)
      sum[own / 2][i / 2][own % 2 * 2 + i % 2] *= shrink;
  }

  /// Positions from `fetched` on repeat the last, so that their zero weights meet no NaN.
  MLXCEL_INLINE void accumulate(const Scores &weights, u32 buffer, int fetched) {
    const int lane = laneIndex();
#pragma unroll
    for (int run = 0; run < Positions / 8; run += 2) {
      u32 packed[Bands][4];
#pragma unroll
      for (int i = 0; i < 4 * Bands; ++i) {
        const float (&four)[4] = weights[i / 4][run + i / 2 % 2];
        packed[i / 4][i % 4] = packHalves(four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
      const int index = 8 * run + lane % 16;
      const u16 *values = shared.in.tiles.rows(buffer) +
                          (index < fetched ? index : fetched - 1) * Stride + warpColumn() +
                          lane / 16 * 8;
#pragma unroll
      for (int column = 0; column < SliceColumns; column += 16) {
        u32 value[4];
        loadMatrices<true>(value, values + column);
#pragma unroll
        for (int band = 0; band < Bands; ++band) {
          mmaHalf(sum[band][column / 8], packed[band], value[0], value[1]);
          mmaHalf(sum[band][column / 8 + 1], packed[band], value[2], value[3]);
        }
      }
    }
  }

  /// Through shared memory, so that the epilogue is one short loop with coalesced accesses.
  MLXCEL_INLINE void finish() {
    const int lane = laneIndex();
#pragma unroll
    for (int own = 0; own < LaneQueries; ++own) {
      const float scale = Shape::Softmax::normaliser(args, headOf(laneQuery(own)), base[own],
                                                     laneReduce<false, 4>(total[own]));
      float *to = &shared.out[laneQuery(own)][warpColumn() + lane % 4 * 2];
#pragma unroll
      for (int run = 0; run < SliceColumns / 8; ++run) {
        const float *pair = sum[own / 2][run] + own % 2 * 2;
        storeVector<2>(to + 8 * run, {pair[0] * scale, pair[1] * scale});
      }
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

  // Of this lane's queries, two to a band.
  int end[LaneQueries] = {};
  float base[LaneQueries] = {}, total[LaneQueries] = {};
  float sum[Bands][SliceColumns / 8][4] = {};
};

} // namespace mlxcel::kernels::attention
