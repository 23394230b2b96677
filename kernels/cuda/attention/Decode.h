// Decode attention in one launch. A block takes one row, up to 8 query heads of one KV head, and a
// split: a run of tiles of positions. Its first tiles are in flight before the wait. Where the rows
// alone fill the GPU it takes several splits, and keeps their results apart as other blocks would.
//
// The step's own keys and values never come from the cache, where another row's block may still be
// writing them. A block that needs them evaluates their hooks into shared memory, which has room
// for `Tile::FreshRows`. If that is 0, a launch of their own has appended them, and a row of a tree
// then replaces the entries that are not its ancestors'.
//
// Tile: Rows, Positions a tile, Buffers (each holds a tile's keys or its values), HeadsPerBlock,
// MaxSplits, Batch, Records, and Spread: the blocks that a shallow step may use for each KV head.
// For some heads of a row, EvenBlocks fill the GPU once, and there are MostBlocks. A block has up
// to MostSplits, and aims at no more than JoinedTiles tiles.
#pragma once

#include "kernels/cuda/attention/Merge.h"
#include "kernels/cuda/attention/Operands.h"
#include "kernels/cuda/attention/PageWindow.h"

namespace mlxcel::kernels::attention {

constexpr int DecodeThreads = 256;

/// Exact for a dividend below 2^21. The first fetch waits for these, and an integer division takes
/// several times as long.
MLXCEL_INLINE int quotient(int dividend, int divisor) {
  return int(math::divide(float(dividend) + 0.5F, float(divisor)));
}

/// What one block does. Splits depend on the visible positions alone, and how the heads are shared
/// out changes no bit.
template <typename Shape, typename Tile>
struct Assignment {
  static constexpr int Group = Shape::Heads / Shape::KvHeads;
  int splits, perSplit;
  int split, ownSplits; // The block's first, and how many it has.
  int begin, tiles;
  int firstHead, heads; // No heads for a block with nothing to do.
  bool leads;           // Has the first heads of its KV head.

  MLXCEL_INLINE Assignment(int end, int kvHead, int block) {
    const int visible = firstVisible<Shape>(end);
    const int allTiles = ceilDiv(end > visible ? end - visible : 1, Tile::Positions);
    // One more tile for each split costs less than one more level of merging.
    constexpr int InTwoLevels = Tile::Batch * Tile::Batch;
    const int fewest = ceilDiv(allTiles, Tile::MaxSplits), flat = ceilDiv(allTiles, Tile::Batch);
    const int shallow = Tile::MaxSplits > InTwoLevels ? ceilDiv(allTiles, InTwoLevels) : fewest;
    perSplit = flat <= fewest + 1 ? flat : shallow <= fewest + 1 ? shallow : fewest;
    splits = quotient(allTiles + perSplit - 1, perSplit);
    int joined = 1, blocks = splits;
    if constexpr (Tile::MostSplits > 1) {
      const int aim = ceilDiv(allTiles, Tile::EvenBlocks);
      joined =
          quotient((aim < Tile::JoinedTiles ? aim : Tile::JoinedTiles) + perSplit - 1, perSplit);
      joined = joined * Tile::MostBlocks < splits ? ceilDiv(splits, Tile::MostBlocks) : joined;
      blocks = quotient(splits + joined - 1, joined);
    }
    const int pack = quotient(block, blocks);
    split = (block - pack * blocks) * joined;
    ownSplits = Tile::MostSplits == 1 || split + joined < splits ? joined : splits - split;
    begin = visible + split * perSplit * Tile::Positions;
    tiles = hasLastSplit() ? allTiles - split * perSplit : joined * perSplit;

    // Spare blocks take some of the heads, which shortens each merge.
    int perBlock = Tile::HeadsPerBlock;
#pragma unroll
    for (int fewer = Tile::HeadsPerBlock - 1; fewer > 0; --fewer)
      if (ceilDiv(Group, fewer) * blocks <= Tile::Spread)
        perBlock = fewer;
    const int first = pack * perBlock;
    firstHead = kvHead * Group + first;
    heads = first >= Group ? 0 : Group - first < perBlock ? Group - first : perBlock;
    leads = first == 0;
  }

  MLXCEL_INLINE bool hasLastSplit() const { return split + ownSplits == splits; }
};

template <typename Shape, typename Tile>
class Decode {
  static constexpr int Warps = DecodeThreads / 32;
  static constexpr int Size = Shape::HeadSize, Padded = PaddedSize<Shape>;
  static constexpr int Positions = Tile::Positions, Buffers = Tile::Buffers, Sides = Shape::Sides;
  static constexpr Side ValueSide = Sides == 2 ? Values : Keys;
  static constexpr bool Appends = Shape::Key::Width != 0 && Tile::FreshRows > 0;
  /// A warp scores runs of 8 positions, and sums runs of 8 columns. Heads are the mma's rows.
  static constexpr int ScoreRuns = ceilDiv(Positions / 8, Warps);
  static constexpr int SumRuns = ceilDiv(Padded / 8, Warps);
  static_assert(Positions % 32 == 0);
  static_assert(Buffers / Sides * Positions < PageWindow<Shape>::Positions);

  struct Shared {
    Operands<Shape, Positions, Buffers, Appends ? Tile::FreshRows : 1> operands;
    u16 weights[8][Positions + 8];
    float maxima[8][Warps];
    int levelsToMerge[Tile::MostSplits];
  };

public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    const int row = blockIdx.x % Tile::Rows, kvHead = blockIdx.x / Tile::Rows % Shape::KvHeads;
    // All in one trip to memory.
    const Row &stored = args.rows[row];
    const Row at{.slot = loadNow(&stored.slot),
                 .position = loadNow(&stored.position),
                 .first = loadNow(&stored.first),
                 .end = Shape::Runs::seen(loadNow(&stored.end)),
                 .bypassed = Tile::Rows == 1
                                 ? 0
                                 : u32(loadNow(reinterpret_cast<const int *>(&stored.bypassed)))};
    const TableGuess<Shape, Tile::Rows> guess(args);
    const Assignment<Shape, Tile> work(at.end, kvHead, blockIdx.x / (Tile::Rows * Shape::KvHeads));
    // Idle blocks leave at once, to make room for those with work.
    if (at.slot < 0 || work.heads == 0)
      return blockIdx.x == 0 ? waitForPredecessor() : void();

    Decode decode(args, row, kvHead, at, work);
    decode.attend(guess.pagesFrom(decode.cache, at.slot, work.begin));
  }

private:
  MLXCEL_INLINE Decode(const Arguments &args, int row, int kvHead, const Row &at,
                       const Assignment<Shape, Tile> &work)
      : args(args), shared(sharedAfterPlaces<Shape, Shared, Tile::SharedBytes>()), row(row),
        kvHead(kvHead), at(at), work(work), cache(args, at.slot, kvHead),
        cachedEnd(Appends ? at.first : at.end) {}

  MLXCEL_INLINE void attend(PageWindow<Shape> pages) {
    if constexpr ((Shape::Key::Width != 0 && !Appends) || Shape::IsSparse)
      waitForPredecessor();
    if constexpr (Shape::IsSparse)
      cache.template findRuns<DecodeThreads>(args, row);
    // The first warps leave this to the others, or their hooks' loads would queue behind it.
#pragma unroll 1
    for (int item = 0; item < Buffers; ++item) {
      if (threadIdx.x >= DecodeThreads / 2)
        fetch<DecodeThreads / 2>(item, pages);
      commitCopies();
    }
    shared.operands.template clear<DecodeThreads>();
    evaluateHooks();
    if (inWindows(Sides * work.tiles) > pages.Positions)
      pages.lookAhead(cache);
    // The last threads hold a ticket each.
    const int heldSplit = DecodeThreads - 1 - int(threadIdx.x);
    const u32 ticket = heldSplit < work.ownSplits ? partialsOf(heldSplit).takeTicket() : 0;

    int tile = 0, posted = 0;
#pragma unroll 1
    do {
      if (tile == 0)
        waitForCopies<Buffers - 1>();
      else
        waitForCopies<Buffers - 2>();
      __syncthreads();
      if (tile > 0)
        fetchNext(Sides * tile - 1 + Buffers, pages);
      open(spanOf(tile, Keys));
      float scores[ScoreRuns][2];
      score(tile, scores);
      __syncthreads();
      if constexpr (Sides == 2)
        fetchNext(2 * tile + Buffers, pages);
      weigh(scores);
      if constexpr (Sides == 2)
        waitForCopies<Buffers - 1>();
      __syncthreads();
      if constexpr (Sides == 2)
        open(spanOf(tile, Values));
      accumulate(tile);
      if (Tile::MostSplits > 1 && tile + 1 == (posted + 1) * work.perSplit &&
          tile + 1 < work.tiles) {
        post(partialsOf(posted++));
        softmax = {};
      }
    } while (++tile < work.tiles);
    post(partialsOf(posted));

#pragma unroll 1
    for (int own = 0; own < work.ownSplits; ++own) {
      const Partials<Shape, Tile> partials = partialsOf(own);
      if (own == heldSplit)
        shared.levelsToMerge[own] = partials.levelsToMerge(ticket);
      __syncthreads();
      partials.template merge<DecodeThreads>(args, shared.levelsToMerge[own]);
    }
  }

  MLXCEL_INLINE Partials<Shape, Tile> partialsOf(int own) const {
    return {args, row, work.firstHead, work.heads, u32(work.split + own), u32(work.splits)};
  }

  /// Item 2t is tile t's keys, and item 2t + 1 its values. In a latent cache item t is both.
  static MLXCEL_INLINE u32 bufferOf(u32 item) { return item % Buffers; }

  MLXCEL_INLINE int startOf(int item) const {
    return work.begin + (item >> (Sides - 1)) * Positions;
  }

  /// The same, from the start of the first window. Tiles of half a page may begin within one.
  MLXCEL_INLINE u32 inWindows(u32 item) const {
    return (Positions < CacheBlock ? u32(work.begin) % CacheBlock : 0) + item / Sides * Positions;
  }

  template <int Threads>
  MLXCEL_INLINE void fetch(int item, const PageWindow<Shape> &pages) {
    if (item < Sides * work.tiles)
      shared.operands.template fetch<Threads>(
          cache, pages.template pagesAt<Positions>(startOf(item)), bufferOf(item),
          item & (Sides - 1), startOf(item), cachedEnd);
  }

  MLXCEL_INLINE Span spanOf(int tile, Side side) const {
    return {bufferOf(Sides * tile + side), side, startOf(Sides * tile), cachedEnd, at.end};
  }

  MLXCEL_INLINE void open(const Span &span) {
    if constexpr (!Appends && !Shape::IsSparse)
      if (at.bypassed && span.first + Positions > at.first) {
#pragma unroll 1
        for (int index = warpIndex(); index < Positions; index += Warps)
          if (const int position = span.first + index; position > at.first && position < at.end)
            shared.operands.replace(span.buffer, span.first, index,
                                    cache.at(span.side, placeSeenBy(at, position)));
        __syncthreads();
      }
    shared.operands.template open<DecodeThreads>(span);
  }

  /// By all threads, for each item from `Buffers` on.
  MLXCEL_INLINE void fetchNext(int item, PageWindow<Shape> &pages) {
    if (TilesArePaged<Shape> && item % Sides == Keys && inWindows(item) % pages.Positions == 0)
      pages.advance(cache);
    fetch<DecodeThreads>(item, pages);
    commitCopies();
  }

  MLXCEL_INLINE void evaluateHooks() {
    const bool seesStep = work.begin + work.tiles * Positions > cachedEnd;
    const int tasks = work.heads + (Appends && seesStep ? Sides * (at.end - cachedEnd) : 0);
#pragma unroll 1
    for (int task = warpIndex(); task < tasks; task += Warps) {
      if (task < work.heads) {
        Head<typename Shape::Query, Size> query(args, row, work.firstHead + task);
        writeQuery<Shape::MixesKeys>(query, shared.operands.queries[task]);
        if (work.split == 0)
          query.store(args);
      } else if constexpr (Appends) {
        const int index = task - work.heads;
        if (index % Sides == Keys)
          evaluateFresh<typename Shape::Key>(Keys, index / Sides);
        else if constexpr (Sides == 2)
          evaluateFresh<typename Shape::Value>(Values, index / 2);
      }
    }
    waitForPredecessor();
  }

  template <typename Hook>
  MLXCEL_INLINE void evaluateFresh(Side side, int index) {
    const int source = Tile::Rows == 1 ? 0 : row - rowsBack(at, at.position - at.first - index);
    const u32 ownPage = cache.pageOf(u32(placeOf(at)) / CacheBlock); // Before the wait.
    Head<Hook, Size> head(args, source, kvHead);
    auto &&cached = asCached<Shape::CacheBits>(head, Shape::MixesKeys && side == Keys);
    cached.write(shared.operands.fresh(index, side));
    if (source == row && work.leads && work.hasLastSplit()) {
      cached.write(cache.at(side, placeOf(at), ownPage));
      head.store(args);
    }
  }

  MLXCEL_INLINE int runStart(int run) const { return 8 * (run * Warps + warpIndex()); }
  MLXCEL_INLINE bool scoresRun(int run) const {
    return Positions % (8 * Warps) == 0 || runStart(run) < Positions;
  }
  MLXCEL_INLINE bool sumsRun(int run) const {
    return Padded % (8 * Warps) == 0 || runStart(run) < Padded;
  }

  MLXCEL_INLINE void score(int tile, float (&scores)[ScoreRuns][2]) {
    const int lane = laneIndex();
    float sums[ScoreRuns][2][4] = {};
    if (scoresRun(0)) {
      const Span span = spanOf(tile, Keys);
      decltype(shared.operands.key(span, 0)) keys[ScoreRuns];
#pragma unroll
      for (int run = 0; run < ScoreRuns; ++run)
        keys[run] = shared.operands.key(span, runStart(run));
#pragma unroll
      for (int column = 0; column < Padded; column += 32) {
        u32 query[4];
        shared.operands.loadQueries(query, column);
#pragma unroll
        for (int run = 0; run < ScoreRuns; ++run) {
          u32 key[4];
          shared.operands.loadKeys(key, keys[run], column);
          mmaHalf(sums[run][0], query, key[0], key[1]);
          mmaHalf(sums[run][1], query, key[2], key[3]);
        }
      }
    }

    const int remaining = at.end - work.begin - tile * Positions - lane % 4 * 2;
    float best = LowestScore;
#pragma unroll
    for (int run = 0; run < ScoreRuns; ++run)
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const bool visible = scoresRun(run) && runStart(run) + i < remaining;
        scores[run][i] = visible ? sums[run][0][i] + sums[run][1][2 + i] : -math::infinity();
        if constexpr (Shape::Softmax::HasHooks)
          if (visible && lane / 4 < work.heads)
            scores[run][i] =
                Shape::Softmax::logit(args, work.firstHead + lane / 4, at.position,
                                      at.end - remaining + runStart(run) + i, scores[run][i]);
        best = math::max(best, scores[run][i]);
      }
    best = laneReduce<true, 4>(best);
    if (lane % 4 == 0)
      shared.maxima[lane / 4][warpIndex()] = best;
  }

  MLXCEL_INLINE void weigh(const float (&scores)[ScoreRuns][2]) {
    const int lane = laneIndex();
    auto &[greatest, total, sum] = softmax;
    const float before = greatest;
#pragma unroll
    for (int warp = 0; warp < Warps; warp += 4) {
      const auto some = loadVector<4>(&shared.maxima[lane / 4][warp]);
      greatest = math::max(greatest, math::max(math::max(some.at[0], some.at[1]),
                                               math::max(some.at[2], some.at[3])));
    }
#pragma unroll
    for (int run = 0; run < ScoreRuns; ++run)
      if (scoresRun(run))
        *reinterpret_cast<u32 *>(&shared.weights[lane / 4][runStart(run) + lane % 4 * 2]) =
            packHalves(math::exp(scores[run][0] - greatest), math::exp(scores[run][1] - greatest));

    const float shrink = math::exp(before - greatest);
    total[0] *= shrink;
    total[2] *= shrink;
#pragma unroll
    for (int run = 0; run < SumRuns; ++run)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sum[run][i / 2][i] *= shrink;
  }

  MLXCEL_INLINE void accumulate(int tile) {
    constexpr u32 Ones = 0x3C003C00; // Sums the weights as they were rounded, with no shuffle.
#pragma unroll
    for (int index = 0; index < Positions; index += 32) {
      u32 weights[4];
      loadFolded(weights, shared.weights, index);
      const auto values = shared.operands.value(spanOf(tile, ValueSide), index);
#pragma unroll
      for (int run = 0; run < SumRuns; ++run)
        if (sumsRun(run)) {
          u32 value[4];
          shared.operands.loadValues(value, values, runStart(run));
          mmaHalf(softmax.sum[run][0], weights, value[0], value[1]);
          mmaHalf(softmax.sum[run][1], weights, value[2], value[3]);
        }
      mmaHalf(softmax.total, weights, Ones, Ones);
    }
  }

  MLXCEL_INLINE void post(const Partials<Shape, Tile> &partials) {
    const int head = laneIndex() / 4;
    if (head >= work.heads)
      return;
    const auto &[greatest, total, sum] = softmax;
    u32 *record = partials.ownRecord(head);
#pragma unroll
    for (int run = 0; run < SumRuns; ++run)
      if (sumsRun(run))
        partials.postValues(record, shared.operands.columnOf(runStart(0)) + run * 8 * Warps,
                            sum[run][0][0] + sum[run][1][2], sum[run][0][1] + sum[run][1][3]);
    if (warpIndex() == 0 && laneIndex() % 4 == 0)
      partials.postWeights(record, total[0] + total[2], greatest);
  }

  const Arguments &args;
  Shared &shared;
  const int row, kvHead;
  const Row at;
  const Assignment<Shape, Tile> work;
  const Cache<Shape> cache;
  const int cachedEnd;
  /// Of head lane / 4, over the current split.
  struct {
    float greatest = LowestScore;
    float total[4] = {};
    float sum[SumRuns][2][4] = {};
  } softmax;
};

} // namespace mlxcel::kernels::attention
