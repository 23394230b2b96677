// The recurrence for any number of rows, in two phases:
//
//   prepare   Evaluates the inputs, a head at a time.
//   scan      One head of one slot at a time.
//
// The state's value columns are independent, so a head is kept as strips of [KeySize][Strip], and a
// strip stays in the nearest cache while all the rows pass over it, once each. A log entry is the
// key, d and the decay. Where a tree branches, the strip replays the row's ancestors from the log.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cpu/Bands.h"
#include "kernels/cpu/Hooks.h"

namespace mlxcel::kernels::cpu {

template <class Shape, class Tile>
struct Recurrence {
  static MLXCEL_INLINE void prepare(const Arguments &args, const Worker &worker) {
    constexpr int KeyHeads = Shape::KeyHeads, Runs = 2 * KeyHeads + Heads + 1;
    const Range items = worker.items(args.rowCount * Runs);
    for (int row = items.begin / Runs; row * Runs < items.end; ++row) {
      const Range own = items.within(row * Runs, Runs);
      evaluateRuns<typename Shape::Query, KeySize>(args, row, own.within(0, KeyHeads), Tile::Query);
      evaluateRuns<typename Shape::Key, KeySize>(args, row, own.within(KeyHeads, KeyHeads),
                                                 Tile::Key);
      evaluateRuns<typename Shape::Value, ValueSize>(args, row, own.within(2 * KeyHeads, Heads),
                                                     Tile::Value);
      const Range gates = own.within(2 * KeyHeads + Heads, 1);
      evaluateRuns<typename Shape::Decay, Heads>(args, row, gates, Tile::Decay);
      if constexpr (HasRate)
        evaluateRuns<typename Shape::Rate, Heads>(args, row, gates, Tile::Rate);
    }
  }

  static MLXCEL_INLINE void scan(const Arguments &args, const Worker &worker) {
    const Bands bands(args, worker.prefill, args.rowCount);
    auto *strip = static_cast<float *>(worker.scratch);
    float *results = strip + KeySize * MaxStrip;
    const Range items = worker.items(bands.count() * Heads);
    for (int item = items.begin; item < items.end; ++item) {
      const Range rows = bands[item / Heads];
      const int head = item % Heads;
      MLXCEL_ROLLED
      for (int column = 0; column < ValueSize; column += Strip)
        scanStrip(args, rows, head, column, worker.prefill, strip, results);
      for (int row = rows.begin; row < rows.end; ++row)
        finish<typename Shape::Epilogue, ValueSize>(
            args, row, head, Anchors<1>{results + (row - rows.begin) * ResultPitch});
    }
  }

private:
  static constexpr int Heads = Shape::Heads, KeySize = Shape::KeySize, ValueSize = Shape::ValueSize;
  static constexpr bool HasRate = Shape::Rate::Width > 0;
  static constexpr int Vectors = 2, Strip = Vectors * Lanes;
  static constexpr int ResultPitch = piecesOf(ValueSize, MaxStrip) * MaxStrip;
  static constexpr int EntryFloats = logEntryFloats(KeySize, ValueSize);

  struct Columns {
    Float vectors[Vectors];
  };

  /// S = S * decay + key (x) change
  struct Update {
    const float *key;
    float decay;
    Columns change;
  };

  template <class Hook, int Run>
  static MLXCEL_INLINE void evaluateRuns(const Arguments &args, int row, Range runs, int field) {
    for (int run = runs.begin; run < runs.end; ++run)
      evaluate<Hook, Run>(args, row, run, rowField<Tile>(args, row, field) + run * Run);
  }

  /// The only pass over a strip: it updates it, and reads it against this row's query and the next
  /// row's key. Replays run it too, and so give the same bits.
  MLXCEL_OUTLINED void advance(const float *from, float *to, const Update &update,
                               const float *query, const float *nextKey, const float *ahead,
                               Columns &result, Columns &recalled) {
    const Update own = update;
    Columns byQuery{}, byKey{};
#pragma GCC unroll 2
    for (int i = 0; i < KeySize; ++i) {
      MLXCEL_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const int at = i * Strip + v * Lanes;
        if (v * sizeof(Float) % CacheLine == 0)
          __builtin_prefetch(ahead + at, 0, 2);
        const Float state =
            fma(splat(own.key[i]), own.change.vectors[v], load(from + at) * own.decay);
        store(to + at, state);
        byQuery.vectors[v] = fma(splat(query[i]), state, byQuery.vectors[v]);
        if constexpr (HasRate)
          byKey.vectors[v] = fma(splat(nextKey[i]), state, byKey.vectors[v]);
      }
    }
    result = byQuery;
    recalled = byKey;
  }

  static MLXCEL_INLINE void copyStrip(const float *from, int fromPitch, float *to, int toPitch,
                                      int width) {
    for (int i = 0; i < KeySize; ++i)
      __builtin_memcpy(to + i * toPitch, from + i * fromPitch, 4 * width);
  }

  static MLXCEL_INLINE void scanStrip(const Arguments &args, Range rows, int head, int column,
                                      bool prefill, float *strip, float *results) {
    const Row &lead = args.rows[rows.begin];
    float *slot = static_cast<float *>(args.operand[Shape::StateOperand]) +
                  lead.slot * (Shape::StateFloats + Shape::LogFloats);
    float *stored = slot + u64(head * ValueSize + column) * KeySize;
    const auto entryAt = [&](int position) {
      return slot + Shape::StateFloats +
             (u32(position) % Shape::LogRing * Heads + head) * EntryFloats;
    };
    const auto keyOf = [&](int row, int field) {
      return rowField<Tile>(args, least(row, rows.end - 1), field) + Shape::keyHead(head) * KeySize;
    };

    // A narrow last strip is padded in the thread's own memory.
    const int width = ValueSize % Strip ? least(Strip, ValueSize - column) : Strip;
    const bool fresh = lead.first == lead.pending;
    float *state = width < Strip ? strip : stored;
    if (fresh || width < Strip)
      __builtin_memset(state, 0, 4 * KeySize * Strip);
    if (!fresh && width < Strip)
      copyStrip(stored, width, strip, Strip, width);

    // The next strip comes from memory while this one is worked on.
    const float *ahead = stored + KeySize * Strip;
    Columns result, recalled{};
    const float *firstKey = keyOf(rows.begin, Tile::Key);
    if (HasRate && lead.pending == 0)
      advance(state, state, {firstKey, 1, {}}, firstKey, firstKey, ahead, result, recalled);
    const auto replay = [&](int place, float *to, const float *nextKey) {
      const float *entry = entryAt(place);
      const Update logged{entry, entry[KeySize + ValueSize],
                          load<Columns>(entry + KeySize + column, 4 * width)};
      advance(state, to, logged, nextKey, nextKey, ahead, result, recalled);
      state = to;
    };
    for (int position = lead.first - lead.pending; position < lead.first; ++position)
      replay(position, state, firstKey);
    if (!prefill && width < Strip)
      copyStrip(strip, Strip, stored, width, width);

    float *next = prefill ? state : strip;
    for (int row = rows.begin; row < rows.end; ++row, state = next) {
      const Row &at = args.rows[row];
      if (beginsBranch(at)) {
        if (width < Strip)
          copyStrip(stored, width, strip, Strip, width);
        else
          state = stored;
        for (int position = at.first; position < at.position; ++position)
          replay(placeSeenBy(at, position), strip, keyOf(row, Tile::Key));
      }
      const float *value = rowField<Tile>(args, row, Tile::Value) + head * ValueSize + column;
      Update update{keyOf(row, Tile::Key), rowField<Tile>(args, row, Tile::Decay)[head],
                    load<Columns>(value, 4 * width)};
      if constexpr (HasRate)
        for (int v = 0; v < Vectors; ++v)
          update.change.vectors[v] =
              fma(splat(-update.decay), recalled.vectors[v], update.change.vectors[v]) *
              rowField<Tile>(args, row, Tile::Rate)[head];
      if (!prefill) {
        float *entry = entryAt(placeOf(at));
        if (column == 0)
          __builtin_memcpy(entry, update.key, 4 * KeySize);
        __builtin_memcpy(entry + KeySize + column, &update.change, 4 * width);
        entry[KeySize + ValueSize] = update.decay;
      }
      advance(state, next, update, keyOf(row, Tile::Query), keyOf(row + 1, Tile::Key), ahead,
              result, recalled);
      store(results + (row - rows.begin) * ResultPitch + column, result);
    }
    if (prefill && width < Strip)
      copyStrip(strip, Strip, stored, width, width);
  }
};

} // namespace mlxcel::kernels::cpu
