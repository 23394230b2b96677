// The choice of runs for sparse attention, in up to three launches:
//
//   hooks    Puts the queries in the scratch, and stores the keys of the runs that are completed.
//   choose   A block scores one split of a row's runs on the tensor cores, and keeps the best.
//   merge    With several splits: a block keeps the best of theirs.
//
// The choice is exact, so it does not depend on the splits.
//
// Tile: Splits, and ChosenOffset: where they leave their choices in the scratch.
#pragma once

#include "kernels/common/RunCandidates.h"
#include "kernels/common/Shapes.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Head.h"
#include "kernels/cuda/Jobs.h"

namespace mlxcel::kernels {

template <typename Shape, typename Tile>
class TopRuns {
  static constexpr int Size = Shape::Size, Count = Shape::Count, Room = RunCandidates::Room;
  static constexpr int PerThread = Room / JobThreads, Octets = ceilDiv(Shape::Heads, 8);
  static constexpr int WarpRuns = 16, BlockRuns = WarpRuns * JobWarps;

  struct Shared {
    RunCandidates held;
    u32 counts[2][JobWarps];
    u16 queries[8 * Octets][Size + 32]; // The padding spreads a fragment's heads over the banks.
  };
  static_assert(sizeof(Shared) <= Tile::SharedBytes);

  struct Chosen {
    u32 scores[Count];
    int ids[Count];
  };

public:
  /// A job, a warp a head.
  static MLXCEL_INLINE void stageQueries(const Arguments &args, int row, int block) {
    writeHeads<typename Shape::Query, Size, Size>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return stagedQueries(args, row) + head * Size; });
  }

  /// A job.
  static MLXCEL_INLINE void appendKey(const Arguments &args, int row) {
    if (warpIndex() > 0)
      return;
    Head<typename Shape::Key, Size> key(args, row, 0);
    if (const Row &at = args.rows[row]; Shape::completesRun(at.position))
      key.write(Shape::keyOf(args, at.slot, at.position / Shape::Span));
    key.store(args);
  }

  /// Grid x counts rows, and y splits.
  explicit MLXCEL_INLINE TopRuns(const Arguments &args)
      : args(args), shared(*reinterpret_cast<Shared *>(sharedMemory())), row(blockIdx.x),
        slot(args.rows[row].slot), runs(slot < 0 ? 0 : args.rows[row].end / Shape::Span) {
    waitForPredecessor();
  }

  MLXCEL_INLINE void choose() {
    const int begin = blockIdx.y * perSplit(), end = endOfSplit(begin);
    if (runs > Count && begin < end) {
      loadQueries();
#pragma unroll 1
      for (int first = begin; first < end;) {
        const int last = lesser(first + Room - count, end);
#pragma unroll 2
        for (int run = first + warpIndex() * WarpRuns; run < last; run += BlockRuns)
          score(run, last, count + run - first);
        count += last - first;
        first = last;
        keepBest();
      }
    }
    if constexpr (Tile::Splits == 1) {
      giveIds();
    } else {
      Chosen &own = chosenBy(blockIdx.y);
      for (int i = threadIdx.x; i < count; i += JobThreads) {
        own.scores[i] = shared.held.scores[i];
        own.ids[i] = shared.held.ids[i];
      }
    }
  }

  MLXCEL_INLINE void merge() {
#pragma unroll 1
    for (int split = 0; runs > Count && split * perSplit() < runs; ++split) {
      const int more = lesser(endOfSplit(split * perSplit()) - split * perSplit(), Count);
      if (count + more > Room)
        keepBest();
      const Chosen &theirs = chosenBy(split);
      for (int i = threadIdx.x; i < more; i += JobThreads) {
        shared.held.scores[count + i] = theirs.scores[i];
        shared.held.ids[count + i] = theirs.ids[i];
      }
      count += more;
    }
    keepBest();
    giveIds();
  }

private:
  static MLXCEL_INLINE int lesser(int a, int b) { return a < b ? a : b; }

  static MLXCEL_INLINE u16 *stagedQueries(const Arguments &args, int row) {
    return scratchAt<u16>(args, 0) + u64(row) * Shape::Heads * Size;
  }

  MLXCEL_INLINE Chosen &chosenBy(int split) const {
    return scratchAt<Chosen>(args, Tile::ChosenOffset)[row * Tile::Splits + split];
  }

  /// A split that drops few of its runs would only lengthen the merge.
  MLXCEL_INLINE int perSplit() const {
    const int even = ceilDiv(runs, Tile::Splits);
    return roundUp(even < 2 * Count ? 2 * Count : even, BlockRuns);
  }
  MLXCEL_INLINE int endOfSplit(int begin) const { return lesser(begin + perSplit(), runs); }

  MLXCEL_INLINE void loadQueries() {
    const auto *from = reinterpret_cast<const u32 *>(stagedQueries(args, row));
    for (int i = 8 * threadIdx.x; i < 8 * Octets * Size; i += 8 * JobThreads)
      storeVector(reinterpret_cast<u32 *>(&shared.queries[i / Size][i % Size]),
                  i < Shape::Heads * Size ? loadVector<4>(from + i / 2) : Vector<u32, 4>{});
    __syncthreads();
  }

  /// A warp's runs from `first`, up to `end`, become candidates from `place` on. Runs are the mma's
  /// rows, and heads its columns. A lane takes 8 adjacent columns of both.
  MLXCEL_INLINE void score(int first, int end, int place) {
    const int own = laneIndex() / 4, column = laneIndex() % 4 * 8;
    const auto keyOf = [&](int run) {
      return reinterpret_cast<const u32 *>(Shape::keyOf(args, slot, lesser(run, end - 1)) + column);
    };
    const u32 *upper = keyOf(first + own), *lower = keyOf(first + own + 8);
    float products[Octets][4] = {};
#pragma unroll
    for (int start = 0; start < Size; start += 32) {
      const auto a = loadVector<4>(upper + start / 2), b = loadVector<4>(lower + start / 2);
#pragma unroll
      for (int octet = 0; octet < Octets; ++octet) {
        const auto query = loadVector<4>(
            reinterpret_cast<const u32 *>(&shared.queries[8 * octet + own][start + column]));
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          const u32 keys[4] = {a.at[i], b.at[i], a.at[i + 1], b.at[i + 1]};
          mmaHalf(products[octet], keys, query.at[i], query.at[i + 1]);
        }
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = 0;
#pragma unroll
      for (int i = 0; i < 2 * Octets; ++i)
        total += math::max(products[i / 2][2 * half + i % 2], 0.0F);
      total = laneReduce<false, 4>(total);
      if (const int index = own + 8 * half; column == 0 && first + index < end) {
        shared.held.scores[place + index] = math::asBits(total);
        shared.held.ids[place + index] = first + index;
      }
    }
  }

  struct Sums {
    u32 all, earlierWarps;
  };

  /// Over the block. The two rows of counts take turns, so that one barrier is enough.
  MLXCEL_INLINE Sums sum(u32 own) {
    u32 *counts = shared.counts[turn ^= 1];
    own = __reduce_add_sync(AllLanes, own);
    if (laneIndex() == 0)
      counts[warpIndex()] = own;
    __syncthreads();
    Sums sums{0, 0};
#pragma unroll
    for (int warp = 0; warp < JobWarps; ++warp) {
      sums.all += counts[warp];
      sums.earlierWarps += warp < warpIndex() ? counts[warp] : 0;
    }
    return sums;
  }

  /// Moves the best `Count` to the front, in their order. A thread holds adjacent candidates.
  MLXCEL_INLINE void keepBest() {
    __syncthreads();
    if (count <= Count)
      return;
    u32 scores[PerThread];
    int ids[PerThread];
#pragma unroll
    for (int i = 0; i < PerThread; ++i) {
      // Those past the end lose every tie.
      const int index = threadIdx.x * PerThread + i;
      scores[i] = index < count ? shared.held.scores[index] : 0;
      ids[i] = index < count ? shared.held.ids[index] : 0;
    }
    u32 lowest = 0; // Of those to keep.
#pragma unroll 1
    for (u32 bit = 1U << 31; bit; bit >>= 1) {
      u32 reaching = 0;
#pragma unroll
      for (const u32 score : scores)
        reaching += score >= (lowest | bit);
      lowest |= sum(reaching).all >= Count ? bit : 0;
    }

    // One word counts those above `lowest` in its low half, and its equals in the high one.
    const auto tally = [&](u32 score) { return score > lowest ? 1U : u32(score == lowest) << 16; };
    u32 own = 0;
#pragma unroll
    for (const u32 score : scores)
      own += tally(score);
    const Sums sums = sum(own);
    u32 before = own;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const u32 earlier = __shfl_up_sync(AllLanes, before, step);
      before += laneIndex() >= step ? earlier : 0;
    }
    before += sums.earlierWarps - own;
    const int ties = Count - int(sums.all & 0xFFFF);
#pragma unroll
    for (int i = 0; i < PerThread; ++i) {
      const int earlierTies = int(before >> 16);
      if (scores[i] > lowest || (scores[i] == lowest && earlierTies < ties)) {
        const int place = int(before & 0xFFFF) + lesser(earlierTies, ties);
        shared.held.scores[place] = scores[i];
        shared.held.ids[place] = ids[i];
      }
      before += tally(scores[i]);
    }
    count = Count;
    __syncthreads();
  }

  MLXCEL_INLINE void giveIds() const {
    int *ids = operand<int>(args, Shape::IdsOperand) + i64(row) * Count;
    for (int k = threadIdx.x; k < Count; k += JobThreads)
      ids[k] = runs > Count ? shared.held.ids[k] : k;
  }

  const Arguments &args;
  Shared &shared;
  const int row, slot, runs;
  int count = 0, turn = 0;
};

} // namespace mlxcel::kernels
