// Hooks are the scalar code that the compiler generates for a skeleton: one for each input of the
// anchor, and one epilogue for its result. A hook is a struct with these members:
//
//   Width        It is evaluated at columns 0 to Width - 1 of each row.
//   Reductions   How many reductions it chains, each over aligned runs of `Span` columns.
//   Span         Divides Width. 1 when there are no reductions.
//   Values       One column's live values, with `reduced[Reductions]` and, in an epilogue,
//                `anchor[]`. The skeleton fills those two.
//   prepare(args, row, column, values)   Reads weights, history and the row table: nothing that the
//                                        previous kernel writes, so it may run before the wait.
//   load(args, row, column, values)      Reads activations.
//   term<K>(values), isMax(K)            Reduction K's operand, given the reductions before it.
//   value(values)                        What the anchor receives. Epilogues have none.
//   Stores, store(args, row, column, values)
//                                        Writes the results that outlive the kernel. A skeleton
//                                        calls it at least once for each column of each real row,
//                                        and only after its wait.
//
// They are called in that order. All are pure but `store`, so a skeleton may repeat them.
#pragma once

#include "kernels/common/Arguments.h"
#include "kernels/common/Math.h"

namespace mlxcel::kernels {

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

/// All of a hook but its `store`.
template <int Columns>
struct StoreOnlyHook {
  static constexpr int Width = Columns, Reductions = 0, Span = 1;
  static constexpr bool Stores = true;
  struct Values {
    float reduced[1], anchor[1];
  };
  static MLXCEL_INLINE void prepare(const Arguments &, int, int, Values &) {}
  static MLXCEL_INLINE void load(const Arguments &, int, int, Values &) {}
};

/// The input `lag` positions before this row's: from an earlier row of the step, from the slot's
/// history, or zero before the sequence began. Split so that the history loads before the wait.
template <int Width>
struct History {
  static MLXCEL_INLINE u64 entry(int slot, int position) {
    return (u64(slot) * HistoryRing + u32(position) % HistoryRing) * Width;
  }

  static MLXCEL_INLINE float recall(const float *ring, const Row &row, int lag, u32 column) {
    const int position = row.position - lag;
    const bool held = row.slot >= 0 && position >= 0 && position < row.first;
    const float value = ring[(held ? entry(row.slot, position) : 0) + column];
    return held ? value : 0.0F;
  }

  static MLXCEL_INLINE float past(const float *input, const Row *rows, int row, int lag, u32 column,
                                  float recalled) {
    const bool inStep = rows[row].position - lag >= rows[row].first;
    const float value = input[u64(inStep ? row - lag : row) * Width + column];
    return inStep ? value : recalled;
  }

  static MLXCEL_INLINE void remember(float *ring, const Row &row, u32 column, float value) {
    if (row.slot >= 0)
      ring[entry(row.slot, row.position) + column] = value;
  }
};

} // namespace mlxcel::kernels
