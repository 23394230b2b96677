// Hooks are the scalar code that the compiler generates for a skeleton: one for each input of the
// anchor, and one epilogue for its result. A hook is a struct with these members:
//
//   Width        It is evaluated at columns 0 to Width - 1 of each row.
//   Reductions   How many reductions it chains, each over aligned runs of `Span` columns.
//   Span         Divides Width. 1 when there are no reductions.
//   Values       One column's live values, with `reduced[Reductions]` and, in an epilogue,
//                `anchor[]`. The skeleton fills those two.
//   prepare(args, row, column, values)   Reads weights, history and the row table. It may run
//                                        before the wait, since a launch overlaps none that writes
//                                        those.
//   load(args, row, column, values)      Reads activations.
//   term<K>(values), isMax(K)            Reduction K's operand, given the reductions before it.
//   value(values)                        What the anchor receives. Epilogues have none.
//   Stores, store(args, row, column, values)
//                                        Writes the results that outlive the kernel. A skeleton
//                                        calls it at least once for each column of each real row,
//                                        and only after its wait.
//
// They are called in that order. All are pure but `store`, so a skeleton may repeat them.
//
// The three that take a column also take an optional `lane`: how far the column is into a vector of
// columns that lies within one aligned run of `ColumnRun`. With `<true>`, `prepare` and `load` are
// told that the vector is four aligned columns in one thread, which then share their loads. Neither
// changes a result.
//
// Attention's score and mask are pair hooks, which run for each query head and key. They have only
// `Width`, the number of heads, and one pure function of the head and the two positions:
//
//   value(args, head, query, key, product)   A score hook gives the softmax's input.
//   value(args, head, query, key)            A mask hook gives false to hide the key.
//
// They read only parameters. A skeleton may also call them for keys that the query does not see,
// on any product, and drop the result.
#pragma once

#include "kernels/common/Tree.h"

namespace mlxcel::kernels {

constexpr int ColumnRun = 16;

template <int Value>
struct Index {
  static constexpr int value = Value;
};

/// Calls `body(Index<I>{})` for I from 0 to Count - 1.
template <int Count, int From = 0, typename Body>
MLXCEL_INLINE void unrolled(Body &&body) {
  if constexpr (From < Count) {
    body(Index<From>{});
    unrolled<Count, From + 1>(body);
  }
}

/// A quad's four lanes make the same vector load, which the compiler then makes once.
template <bool Quad>
MLXCEL_INLINE float adjacent(const float *start, int lane) {
  if constexpr (Quad) {
    struct alignas(16) Four {
      float x, y, z, w;
    };
    Four four = *reinterpret_cast<const Four *>(start);
#ifdef __CUDACC__
    // Else the load is narrowed to one lane's, and the four are seldom joined again.
    asm("" : "+f"(four.x), "+f"(four.y), "+f"(four.z), "+f"(four.w));
#endif
    return lane == 0 ? four.x : lane == 1 ? four.y : lane == 2 ? four.z : four.w;
  }
  return start[lane];
}

/// The functions that a hook leaves out do nothing.
struct IdleHook {
  template <bool Quad = false, typename Values>
  static MLXCEL_INLINE void prepare(const Arguments &, int, int, Values &, int = 0) {}
  template <bool Quad = false, typename Values>
  static MLXCEL_INLINE void load(const Arguments &, int, int, Values &, int = 0) {}
  static constexpr bool isMax(int) { return false; }
  template <int K, typename Values>
  static MLXCEL_INLINE float term(const Values &) {
    return 0;
  }
  template <typename Values>
  static MLXCEL_INLINE void store(const Arguments &, int, int, const Values &, int = 0) {}
};

/// All of a hook but its `store`.
template <int Columns>
struct StoreOnlyHook : IdleHook {
  static constexpr int Width = Columns, Reductions = 0, Span = 1;
  static constexpr bool Stores = true;
  struct Values {
    float reduced[1], anchor[1];
  };
};

/// A column of the row `lag` before this one, or zero if its segment has none.
template <int Width>
MLXCEL_INLINE float earlierRow(const float *input, const Row *rows, int row, int lag, int column) {
  const bool inSegment = rows[row].position - lag >= rows[row].first;
  const float value = (input + i64(row - inSegment * lag) * Width)[column];
  return math::asFloat(math::asBits(value) & -u32(inSegment));
}

/// The CPU's runtime passes real rows only.
#ifdef MLXCEL_CPU
constexpr bool PaddingRows = false;
#else
constexpr bool PaddingRows = true;
#endif

/// The input `lag` positions before this row's: from an ancestor in the step, from the slot's
/// history, or zero before the sequence began. Split so that the history loads before the wait.
/// `start` and `lane` give the column, as for `adjacent`.
template <int Width, int Ring, bool Quad = false>
struct History {
  static MLXCEL_INLINE u64 entry(int slot, int position) {
    return (u64(slot) * Ring + u32(position) % Ring) * Width;
  }

  static MLXCEL_INLINE float recall(const float *ring, const Row &row, int lag, int start,
                                    int lane) {
    const int position = row.position - lag;
    const bool held = (row.slot >= 0) & (position >= 0) & (position < row.first);
    return choose(held, adjacent<Quad>(ring + held * entry(row.slot, position) + start, lane),
                  0.0F);
  }

  static MLXCEL_INLINE float past(const float *input, const Row *rows, int row, int lag, int start,
                                  int lane, float recalled) {
    const bool inStep = rows[row].position - lag >= rows[row].first;
    const int source = row - inStep * rowsBack(rows[row], lag);
    return choose(inStep, adjacent<Quad>(input + i64(source) * Width + start, lane), recalled);
  }

  static MLXCEL_INLINE void remember(float *ring, const Row &row, int column, float value) {
    if (PaddingRows && row.slot < 0)
      return;
    (ring + entry(row.slot, placeOf(row)))[column] = value;
  }

private:
  /// By masks, as g++ does not vectorise a loop that branches on its row.
  static MLXCEL_INLINE float choose(bool first, float a, float b) {
    const u32 mask = -u32(first);
    return math::asFloat((math::asBits(a) & mask) | (math::asBits(b) & ~mask));
  }
};

} // namespace mlxcel::kernels
