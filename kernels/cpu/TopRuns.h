// The choice of runs for sparse attention, in two phases:
//
//   prepare   Evaluates the queries, and stores the keys of the runs that these rows complete.
//   choose    Scores a row's runs in order. Whenever its room is full, it keeps only the best.
#pragma once

#include "kernels/common/RunCandidates.h"
#include "kernels/cpu/Attention.h"

namespace mlxcel::kernels::cpu {

template <class Shape, class Tile>
struct TopRuns {
  static constexpr int Size = Shape::Size, Count = Shape::Count;

  static MLXCEL_INLINE void prepare(const Arguments &args, const Worker &worker) {
    const Range rows = worker.items(args.rowCount);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int head = 0; head < Shape::Heads; ++head)
        evaluate<typename Shape::Query, Size>(args, row, head, queryOf(args, row, head));
      alignas(Float) float key[Size];
      evaluate<typename Shape::Key, Size>(args, row, 0, key);
      if (const Row &at = args.rows[row]; Shape::completesRun(at.position))
        storeHalves<Size>(Shape::keyOf(args, at.slot, at.position / Shape::Span), key);
    }
  }

  static MLXCEL_INLINE void choose(const Arguments &args, const Worker &worker) {
    auto &held = *static_cast<RunCandidates *>(worker.scratch);
    const Range rows = worker.items(args.rowCount);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int runs = args.rows[row].end / Shape::Span;
      int count = 0;
      for (int run = 0; runs > Count && run < runs; ++run) {
        held.scores[count] = math::asBits(score(args, row, run));
        held.ids[count++] = run;
        if (count == RunCandidates::Room || run + 1 == runs)
          count = keepBest(held, count);
      }
      int *ids = static_cast<int *>(args.operand[Shape::IdsOperand]) + i64(row) * Count;
      for (int k = 0; k < Count; ++k)
        ids[k] = runs > Count ? held.ids[k] : k;
    }
  }

private:
  static MLXCEL_INLINE float *queryOf(const Arguments &args, int row, int head) {
    return rowField<Tile>(args, row, 0) + head * Size;
  }

  static MLXCEL_INLINE float score(const Arguments &args, int row, int run) {
    const u16 *key = Shape::keyOf(args, args.rows[row].slot, run);
    float total = 0;
    MLXCEL_ROLLED
    for (int first = 0; first < Shape::Heads; first += Quad) {
      Float sums[Quad] = {};
      MLXCEL_ROLLED
      for (int column = 0; column < Size; column += Lanes) {
        const Float keys = fromHalves(load<Shorts>(key + column));
        MLXCEL_UNROLL
        for (int q = 0; q < Quad; ++q)
          sums[q] = fma(load(queryOf(args, row, least(first + q, Shape::Heads - 1)) + column), keys,
                        sums[q]);
      }
      for (int q = 0; q < least(Quad, Shape::Heads - first); ++q)
        total += math::max(sumOf(sums[q]), 0.0F);
    }
    return total;
  }

  static MLXCEL_INLINE int countAbove(const u32 *scores, int count, u32 bar) {
    int above = 0;
    for (int i = 0; i < count; ++i)
      above += scores[i] > bar;
    return above;
  }

  /// Moves the best `Count` to the front, in their order.
  static MLXCEL_INLINE int keepBest(RunCandidates &held, int count) {
    u32 lowest = 0; // Of those.
    for (u32 bit = 1U << 31; bit; bit >>= 1)
      lowest |= countAbove(held.scores, count, (lowest | bit) - 1) >= Count ? bit : 0;
    int ties = Count - countAbove(held.scores, count, lowest), kept = 0;
    for (int i = 0; i < count; ++i)
      if (held.scores[i] > lowest || (held.scores[i] == lowest && ties-- > 0)) {
        held.scores[kept] = held.scores[i];
        held.ids[kept++] = held.ids[i];
      }
    return kept;
  }
};

} // namespace mlxcel::kernels::cpu
