// Flash attention for any number of rows, in these phases:
//
//   prepare   Evaluates the queries, and appends the keys and values.
//   attend    One KV head, one band of rows and one split of the cache at a time.
//   combine   Merges the splits in order and runs the epilogue.
//
// Decode deals runs of `SplitBlocks` blocks to `Tile::Splits` splits in turn, so the order of
// summation depends on positions alone. Prefill has rows enough, and one split.
//
// In sparse attention a band is one row, whose runs are copied together a block at a time. Off its
// tree's first path a row likewise gets a copy of the step's blocks, with its own ancestors in it.
#pragma once

#include "kernels/cpu/Bands.h"
#include "kernels/cpu/CacheBlock.h"
#include "kernels/cpu/Hooks.h"

namespace mlxcel::kernels::cpu {

/// Four queries share each vector of the cache that is converted.
constexpr int Quad = 4;

/// results[q][c] = results[q][c] * carried[q] + sum of scalars[q][k] * side[k][c] over
/// `ks`, for `Vectors` vectors of columns from `first`. With no `carried` they start from zero.
template <int Vectors, class Cached>
MLXCEL_INLINE void multiplyCached(const float *const *scalars, const Cached &side, Range ks,
                                  int first, const float *carried, float *const *results) {
  Float sums[Quad][Vectors];
  MLXCEL_UNROLL
  for (int i = 0; i < Quad * Vectors; ++i) {
    const int q = i / Vectors, v = i % Vectors;
    sums[q][v] = carried ? load(results[q] + first + v * Lanes) * carried[q] : Float{};
  }
  MLXCEL_ROLLED
  for (int k = ks.begin; k < ks.end; ++k) {
    Float vectors[Vectors];
    MLXCEL_UNROLL
    for (int v = 0; v < Vectors; ++v)
      vectors[v] = side.read(k, first, v);
    MLXCEL_UNROLL
    for (int i = 0; i < Quad * Vectors; ++i) {
      const int q = i / Vectors, v = i % Vectors;
      sums[q][v] = fma(splat(scalars[q][k]), vectors[v], sums[q][v]);
    }
  }
  MLXCEL_UNROLL
  for (int i = 0; i < Quad * Vectors; ++i)
    store(results[i / Vectors] + first + i % Vectors * Lanes, sums[i / Vectors][i % Vectors]);
}

/// scores[q][p] = queries[q] . side[p], for the positions below `end` and perhaps a few more.
template <int HeadSize, class Cached>
MLXCEL_INLINE void dotCached(const float *const *queries, const Cached &side, int end,
                             float *const *scores) {
  constexpr int Positions = Registers / 8;
  MLXCEL_ROLLED
  for (int first = 0; first < end; first += Positions) {
    Float sums[Quad][Positions] = {};
    MLXCEL_ROLLED
    for (int column = 0; column < HeadSize; column += Lanes) {
      Float keys[Positions];
      MLXCEL_UNROLL
      for (int p = 0; p < Positions; ++p)
        keys[p] = side.read(first + p, column, 0);
      MLXCEL_UNROLL
      for (int i = 0; i < Quad * Positions; ++i) {
        const int q = i / Positions, p = i % Positions;
        sums[q][p] = fma(load(queries[q] + column), keys[p], sums[q][p]);
      }
    }
    MLXCEL_UNROLL
    for (int i = 0; i < Quad * Positions; ++i)
      scores[i / Positions][first + i % Positions] = sumOf(sums[i / Positions][i % Positions]);
  }
}

template <class Shape, class Tile>
struct Attention {
  static constexpr int HeadSize = Shape::HeadSize, Group = Shape::Heads / Shape::KvHeads;

  static MLXCEL_INLINE void prepare(const Arguments &args, const Worker &worker) {
    // By head and then by row, as neighbouring keys share cache lines.
    const Range items = worker.items(Shape::KvHeads * args.rowCount);
    for (int item = items.begin; item < items.end; ++item) {
      const int kvHead = item / args.rowCount, row = item % args.rowCount;
      if constexpr (Shape::Query::Width > 0)
        for (int head = kvHead * Group; head < (kvHead + 1) * Group; ++head) {
          evaluate<typename Shape::Query, HeadSize>(args, row, head, queryOf(args, row, head));
          if constexpr (Shape::MixesKeys)
            mixChunks<HeadSize>(queryOf(args, row, head), MixedQueryFactor);
        }
      if constexpr (Shape::Key::Width > 0)
        append(args, row, kvHead);
    }
  }

  static MLXCEL_INLINE void attend(const Arguments &args, const Worker &worker) {
    const Bands bands(args, worker.prefill || Shape::IsSparse, Shape::IsSparse ? 1 : PrefillBand);
    int splits = 1;
    for (int row = 0; row < args.rowCount && !worker.prefill; ++row)
      splits = most(splits, splitsOf(args.rows[row], false));
    const Range items = worker.items(Shape::KvHeads * bands.count() * splits);
    for (int item = items.begin; item < items.end; ++item)
      attendBand(args, bands[item / splits % bands.count()], item / splits / bands.count(),
                 item % splits, worker);
  }

  static MLXCEL_INLINE void combine(const Arguments &args, const Worker &worker) {
    const Range items = worker.items(args.rowCount * Shape::Heads);
    for (int item = items.begin; item < items.end; ++item) {
      const int row = item / Shape::Heads, head = item % Shape::Heads;
      const int splits = splitsOf(args.rows[row], worker.prefill);
      float largest = Lowest, total = 0;
      for (int split = 0; split < splits; ++split)
        largest = math::max(largest, sumsOf(args, row, head, split, worker.prefill)->largest[0]);
      Float results[Vectors] = {};
      for (int split = 0; split < splits; ++split) {
        AttentionSums *sums = sumsOf(args, row, head, split, worker.prefill);
        const float weight = math::exp(sums->largest[0] - largest);
        total += weight * sumOf(load(sums->weights));
        MLXCEL_ROLLED
        for (int v = 0; v < Vectors; ++v)
          results[v] = fma(splat(weight), load(valuesOf(sums) + v * Lanes), results[v]);
      }
      const float scale = Shape::Softmax::normaliser(args, head, largest, total);
      MLXCEL_ROLLED
      for (Float &result : results)
        result *= scale;
      finish<typename Shape::Epilogue, HeadSize>(
          args, row, head, Anchors<1>{reinterpret_cast<const float *>(results)});
    }
  }

private:
  using Keys = CacheSide<Shape::Sides == 2 ? Side::Keys : Side::Values, HeadSize, Shape::CacheBits>;
  using Values = CacheSide<Side::Values, HeadSize, Shape::CacheBits>;
  static constexpr int SplitBlocks = 4;
  /// The rows of a piece that pass over a block while it is in the nearest cache.
  static constexpr int PrefillBand = 8;
  static constexpr int Vectors = piecesOf(HeadSize, Lanes), BlockVectors = CacheBlock / Lanes;
  static constexpr int SumsBytes = sizeof(AttentionSums) + 4 * padded(HeadSize);
  static constexpr float Lowest = -0x1p126F; // Finite, so that differences are never NaN.

  static constexpr int vectorsAtOnce(int vectors) {
    int count = Registers / 8;
    while (vectors % count != 0)
      --count;
    return count;
  }

  static MLXCEL_INLINE float *queryOf(const Arguments &args, int row, int head) {
    return rowField<Tile>(args, row, 0) + head * padded(HeadSize);
  }

  static MLXCEL_INLINE AttentionSums *sumsOf(const Arguments &args, int row, int head, int split,
                                             bool prefill) {
    const u64 index = u64(row * Shape::Heads + head) * (prefill ? 1 : Tile::Splits) + split;
    return reinterpret_cast<AttentionSums *>(rowField<Tile, u8>(args, args.rowCount, 0) +
                                             index * SumsBytes);
  }

  static MLXCEL_INLINE float *valuesOf(AttentionSums *sums) {
    return reinterpret_cast<float *>(sums + 1);
  }

  static MLXCEL_INLINE int splitsOf(const Row &row, bool prefill) {
    return prefill ? 1 : least(Tile::Splits, piecesOf(visible(row).end, SplitBlocks * CacheBlock));
  }

  static MLXCEL_INLINE Range visible(const Row &row) {
    return {Shape::Window > 0 ? most(0, windowEnd(row) - Shape::Window) : 0,
            Shape::Runs::seen(row.end)};
  }

  static MLXCEL_INLINE u8 *cacheOf(const Arguments &args, int slot, int block, int kvHead) {
    const int blocks = args.context / CacheBlock;
    const u64 index = Shape::Window > 0
                          ? u64(slot) * Shape::RingBlocks + block % most(Shape::RingBlocks, 1)
                          : args.pages[slot * blocks + least(block, blocks - 1)];
    return operand<u8>(args, Shape::CacheOperand) +
           index * cacheBlockBytes(Shape::KvHeads, HeadSize, Shape::CacheBits, Shape::Sides) +
           kvHead * Shape::Sides * Values::Bytes;
  }

  /// A head's part of a block, and how far it is to that of the next.
  struct Block {
    int index;
    const u8 *head;
    i64 next;
  };

  /// The `index`th of those that a row sees.
  static MLXCEL_INLINE Block blockOf(const Arguments &args, int row, int index, int kvHead,
                                     const Worker &worker) {
    using Runs = typename Shape::Runs;
    const Row &at = args.rows[row];
    if (!Shape::IsSparse || Runs::seen(at.end) == at.end) {
      const u8 *head = cacheOf(args, at.slot, index, kvHead);
      // Only prefetched, so it may be a page that the sequence does not have yet.
      return {index, head, cacheOf(args, at.slot, index + 1, kvHead) - head};
    }
    auto *gathered = static_cast<u8 *>(worker.scratch);
    const Range seen = visible(at).within(index * CacheBlock, CacheBlock);
    for (int place = 0; place < seen.end; place += Runs::Span) {
      const u32 start = Runs::start(args, row, (index * CacheBlock + place) / Runs::Span);
      copyRun<Runs::Span>(args, at.slot, kvHead, start, gathered, place);
    }
    return {index, gathered, 0};
  }

  /// `Count` entries from a sequence's `start`, to a head's part of another block.
  template <int Count>
  static MLXCEL_INLINE void copyRun(const Arguments &args, int slot, int kvHead, u32 start, u8 *to,
                                    int index) {
    const u8 *head = cacheOf(args, slot, start / CacheBlock, kvHead);
    Keys::template copy<Count>(to, index, head, start % CacheBlock);
    if constexpr (Shape::Sides == 2)
      Values::template copy<Count>(to, index, head, start % CacheBlock);
  }

  /// A copy of a block, as a row of a tree sees it. It may be another row's copy already.
  MLXCEL_OUTLINED Block withAncestors(const Arguments &args, const Row &row, int kvHead,
                                      Block block, const Worker &worker) {
    auto *copy = static_cast<u8 *>(worker.scratch);
    if (block.head != copy)
      __builtin_memcpy(copy, block.head, Shape::Sides * Values::Bytes);
    const int start = block.index * CacheBlock;
    const Range own = Range{row.first, row.end}.within(start, CacheBlock);
    for (int entry = own.begin; entry < own.end; ++entry)
      copyRun<1>(args, row.slot, kvHead, placeSeenBy(row, start + entry), copy, entry);
    return {block.index, copy, 0};
  }

  static MLXCEL_INLINE void append(const Arguments &args, int row, int kvHead) {
    const Row &token = args.rows[row];
    const int place = placeOf(token);
    u8 *head = cacheOf(args, token.slot, place / CacheBlock, kvHead);
    alignas(Float) float values[Keys::Padded];
    __builtin_memset(values + HeadSize, 0, sizeof(float) * (Keys::Padded - HeadSize));
    if constexpr (Shape::Sides == 2) {
      evaluate<typename Shape::Value, HeadSize>(args, row, kvHead, values);
      Values::append(head, place % CacheBlock, values);
    }
    evaluate<typename Shape::Key, HeadSize>(args, row, kvHead, values);
    Keys::append(head, place % CacheBlock, values);
  }

  /// Over the whole vectors that hold a seen position of the block.
  static MLXCEL_INLINE void runPairHooks(const Arguments &args, int row, int head, int block,
                                         Range seen, float *scores) {
    const int query = args.rows[row].position;
    MLXCEL_ROLLED
    for (int base = seen.begin / Lanes * Lanes; base < seen.end; base += Lanes) {
      const int key = block * CacheBlock + base;
      float *own = scores + base;
      MLXCEL_VECTORISE
      for (int lane = 0; lane < Lanes; ++lane)
        own[lane] = Shape::Softmax::logit(args, head, query, key + lane, own[lane]);
    }
  }

  /// Turns a query's scores into weights, and gives the factor that its earlier sums now need. With
  /// nothing in `seen` that is exactly 1, so a row's neighbours never change it.
  static MLXCEL_INLINE float weigh(float *scores, Range seen, AttentionSums &sums) {
    Float largest = splat(sums.largest[0]);
    for (int i = 0; i < CacheBlock; i += Lanes) {
      const Int positions = laneNumbers() + i;
      const Int inside = (positions >= seen.begin) & (positions < seen.end);
      const Float kept = inside ? load(scores + i) : splat(-math::infinity());
      store(scores + i, kept);
      largest = larger(kept, largest);
    }
    const float shift = largestOf(largest), carried = math::exp(sums.largest[0] - shift);
    MLXCEL_VECTORISE
    for (int i = 0; i < CacheBlock; ++i)
      scores[i] = math::exp(scores[i] - shift);
    Float weights = load(sums.weights) * carried;
    for (int i = 0; i < CacheBlock; i += Lanes)
      weights += load(scores + i);
    store(sums.weights, weights);
    sums.largest[0] = shift;
    return carried;
  }

  /// Queries `first` and up of the band, as far as it has them, over one block.
  static MLXCEL_INLINE void attendQuad(const Arguments &args, Range rows, int kvHead, int split,
                                       bool prefill, int first, const Block &block) {
    const int count = least(Quad, (rows.end - rows.begin) * Group - first);
    alignas(Float) float weights[Quad][CacheBlock];
    Float unused[Vectors];
    const float *queries[Quad];
    float *scores[Quad], *results[Quad];
    AttentionSums *sums[Quad];
    Range seen[Quad], written{CacheBlock, 0};
    MLXCEL_ROLLED
    for (int q = 0; q < Quad; ++q) {
      const int query = first + least(q, count - 1);
      const int row = rows.begin + query / Group, head = kvHead * Group + query % Group;
      queries[q] = queryOf(args, row, head);
      scores[q] = weights[q];
      sums[q] = sumsOf(args, row, head, split, prefill);
      results[q] = q < count ? valuesOf(sums[q]) : reinterpret_cast<float *>(unused);
      seen[q] = visible(args.rows[row]).within(block.index * CacheBlock, CacheBlock);
      written = {least(written.begin, seen[q].begin), most(written.end, seen[q].end)};
    }
    if (written.begin >= written.end)
      return;

    constexpr int KeyVectors = vectorsAtOnce(BlockVectors), ValueVectors = vectorsAtOnce(Vectors);
    // As each side is read, the one that comes next is fetched.
    constexpr int ToKeys = (Shape::Sides - 1) * Values::Bytes;
    const Keys keys(block.head, first == 0 ? -ToKeys : 0);
    if constexpr (Shape::Sides == 2) {
      MLXCEL_ROLLED
      for (int position = 0; position < written.end; position += KeyVectors * Lanes)
        multiplyCached<KeyVectors>(queries, keys, {0, HeadSize}, position, nullptr, scores);
    } else {
      dotCached<HeadSize>(queries, keys, written.end, scores);
    }
    if constexpr (Shape::Softmax::HasHooks)
      for (int q = 0; q < count; ++q)
        runPairHooks(args, rows.begin + (first + q) / Group, kvHead * Group + (first + q) % Group,
                     block.index, seen[q], scores[q]);
    float carried[Quad] = {};
    MLXCEL_ROLLED
    for (int q = 0; q < count; ++q)
      carried[q] = weigh(scores[q], seen[q], *sums[q]);
    const Values values(block.head, (first == 0 ? block.next : 0) + ToKeys);
    // A head's last vector may run on into the next position, in lanes that nothing reads.
    MLXCEL_ROLLED
    for (int column = 0; column < HeadSize; column += ValueVectors * Lanes)
      multiplyCached<ValueVectors>(scores, values, written, column, carried, results);
  }

  static MLXCEL_INLINE void attendBand(const Arguments &args, Range rows, int kvHead, int split,
                                       const Worker &worker) {
    const bool prefill = worker.prefill;
    const int queries = (rows.end - rows.begin) * Group;
    Range positions = visible(args.rows[rows.begin]);
    for (int query = 0; query < queries; ++query) {
      const int row = rows.begin + query / Group;
      const Range own = visible(args.rows[row]);
      positions = {least(positions.begin, own.begin), most(positions.end, own.end)};
      AttentionSums *sums = sumsOf(args, row, kvHead * Group + query % Group, split, prefill);
      __builtin_memset(sums, 0, SumsBytes);
      sums->largest[0] = Lowest;
    }
    int branch = rows.begin; // The first row that is off the first path.
    while (branch < rows.end && !args.rows[branch].bypassed)
      ++branch;
    for (int index = positions.begin / CacheBlock; index * CacheBlock < positions.end; ++index) {
      if (!prefill && index / SplitBlocks % Tile::Splits != split)
        continue;
      Block block = blockOf(args, rows.begin, index, kvHead, worker);
      // The rows before this one share the block as it is. The others have it one at a time.
      const int sharing =
          (index + 1) * CacheBlock > args.rows[rows.begin].first ? branch : rows.end;
      for (Range some{rows.begin, sharing}; some.begin < rows.end;
           some = {some.end, some.end + 1}) {
        if (some.begin >= sharing)
          block = withAncestors(args, args.rows[some.begin], kvHead, block, worker);
        for (int first = 0; first < (some.end - some.begin) * Group; first += Quad)
          attendQuad(args, some, kvHead, split, prefill, first, block);
      }
    }
  }
};

} // namespace mlxcel::kernels::cpu
