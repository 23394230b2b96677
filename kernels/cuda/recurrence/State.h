// The recurrent state on a GPU: [head][value column][key]. Columns are independent, so `Lanes`
// lanes hold one in registers, and a block holds adjacent columns of one head. The log is the keys,
// then the deltas, then the decays, each as [position % LogRing][head].
//
// The stored state lags: it stands at the last multiple of `StatePeriod` that is not past
// `first - pending`. A prefill piece may end anywhere, so it logs updates that change nothing from
// that multiple to its end.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Head.h"

namespace mlxcel::kernels::recurrence {

/// The threads of a block that hold state.
constexpr int StateThreads = 256;

template <typename Shape>
MLXCEL_INLINE float *stateOf(const Arguments &args, int slot) {
  return operand<float>(args, Shape::StateOperand) +
         u64(slot) * (Shape::StateFloats + Shape::LogFloats);
}

MLXCEL_INLINE int storedPosition(u32 position) { return position / StatePeriod * StatePeriod; }

template <typename Shape, int Lanes>
class Column {
  static constexpr int KeySize = Shape::KeySize, ValueSize = Shape::ValueSize;
  static constexpr int RunLength = KeySize % 4 == 0 ? 4 : 1;

public:
  using Run = Vector<float, RunLength>;
  static constexpr int Runs = ceilDiv(KeySize, Lanes *RunLength);
  static constexpr int PerBlock = StateThreads / Lanes;
  static constexpr int BlocksPerHead = ceilDiv(ValueSize, PerBlock);

  /// This thread's share of a key, a query or the column.
  struct Part {
    Run runs[Runs];
  };

  const int head, firstColumn;
  Part state = {};

  MLXCEL_INLINE Column(const Arguments &args, int slot, u32 block)
      : head(block / BlocksPerHead), firstColumn(block % BlocksPerHead * PerBlock),
        memory(stateOf<Shape>(args, slot)) {}

  static MLXCEL_INLINE int lane() { return threadIdx.x % Lanes; }
  static MLXCEL_INLINE int inBlock() { return threadIdx.x % StateThreads / Lanes; }
  MLXCEL_INLINE int index() const { return firstColumn + inBlock(); }
  MLXCEL_INLINE bool exists() const { return ValueSize % PerBlock == 0 || index() < ValueSize; }

  static MLXCEL_INLINE Part read(const float *from) {
    Part part;
#pragma unroll
    for (int r = 0; r < Runs; ++r)
      part.runs[r] = readRun(from, r);
    return part;
  }

  /// Asks for all that `restore` will read, so that its misses overlap. A replay takes one update
  /// after another, so those come as near as L1. `sinks` has a word for each thread.
  MLXCEL_INLINE void prefetch(const Row &row, u32 *sinks) const {
    constexpr int Sector = 8; // Floats.
    for (int key = Sector * lane(); key < KeySize && exists(); key += Sector * Lanes)
      prefetchToL2(home() + key);
    const int own = Sector * laneIndex();
    const auto fetch = [&](const float *from) { prefetchToL1(from, sinks + threadIdx.x); };
#pragma unroll 1
    for (int position = storedPosition(row.first - row.pending) + threadIdx.x % StateThreads / 32;
         position < row.first; position += StateThreads / 32) {
      for (int key = own; key < KeySize; key += 32 * Sector)
        fetch(loggedKey(position) + key);
      const bool hasDeltas = own < PerBlock && firstColumn + own < ValueSize;
      fetch(hasDeltas ? loggedDelta(position, firstColumn + own) : loggedDecay(position));
    }
  }

  /// Loads the state and brings it to the step's first position. On the way it stores it as of
  /// position `kept`, unless that is what it loaded.
  MLXCEL_INLINE void restore(const Row &row, int kept) {
    if (!exists())
      return;
    const bool isEmpty = row.first == row.pending;
    const int loaded = storedPosition(row.first - row.pending);
    if (!isEmpty)
      state = read(home());
#pragma unroll 1
    for (int position = loaded;; ++position) {
      if (position == kept && (isEmpty || kept > loaded))
        write(home(), state);
      if (position == row.first)
        return;
      replay(read(loggedKey(position)), *loggedDecay(position), *loggedDelta(position, index()));
    }
  }

  /// The state at the step's first position again, from what `restore` left in memory.
  static MLXCEL_INLINE Part atStart(const Arguments &args, Row row, u32 block) {
    row.pending = row.first - storedPosition(row.first);
    Column column(args, row.slot, block);
    column.restore(row, /*kept=*/-1);
    return column.state;
  }

  /// Takes a position in whose delta is known, with the very bits of `advance`.
  MLXCEL_INLINE void replay(const Part &key, float decay, float delta) {
    fade(decay);
    add(key, delta);
  }

  /// Takes one position in, and gives its delta.
  MLXCEL_INLINE float advance(const Part &key, float value, float decay, float rate) {
    fade(decay);
    if constexpr (Shape::Rate::Width != 0)
      value = rate * (value - dot(key));
    add(key, value);
    return value;
  }

  MLXCEL_INLINE float dot(const Part &other) const {
    float sums[4] = {};
    each([&](int r, int c) {
      sums[c] = math::fma(other.runs[r].at[c], state.runs[r].at[c], sums[c]);
    });
    return total(sums);
  }

  /// What `advance` would give.
  MLXCEL_INLINE float deltaOf(const Part &key, float value, float decay, float rate) const {
    if constexpr (Shape::Rate::Width == 0)
      return value;
    float sums[4] = {};
    each([&](int r, int c) {
      sums[c] = math::fma(key.runs[r].at[c], state.runs[r].at[c] * decay, sums[c]);
    });
    return rate * (value - total(sums));
  }

  /// What `dot` would give after that. It reads a run at a time, to spare registers.
  MLXCEL_INLINE float dotAfter(const float *other, const float *key, float decay,
                               float delta) const {
    float sums[4] = {};
#pragma unroll
    for (int r = 0; r < Runs; ++r) {
      __syncwarp();
      const Run others = readRun(other, r), keys = readRun(key, r);
#pragma unroll
      for (int c = 0; c < RunLength; ++c)
        sums[c] = math::fma(others.at[c], math::fma(keys.at[c], delta, state.runs[r].at[c] * decay),
                            sums[c]);
    }
    return total(sums);
  }

  MLXCEL_INLINE void log(int position, const Part &key, float decay, float delta) const {
    if (lane() == 0 && exists())
      *loggedDelta(position, index()) = delta;
    if (index() == 0) {
      write(loggedKey(position), key);
      if (lane() == 0)
        *loggedDecay(position) = decay;
    }
  }

  /// The same from shared memory, by a thread for each of the block's `column`s that exists.
  MLXCEL_INLINE void logColumn(int position, int column, const float *key, float decay,
                               float delta) const {
    *loggedDelta(position, firstColumn + column) = delta;
    if (firstColumn > 0)
      return;
    constexpr int Threads = PerBlock < ValueSize ? PerBlock : ValueSize;
    for (int at = column * RunLength; at < KeySize; at += Threads * RunLength)
      storeVector(loggedKey(position) + at, loadVector<RunLength>(key + at));
    if (column == 0)
      *loggedDecay(position) = decay;
  }

private:
  static constexpr int Entries = Shape::LogRing * Shape::Heads;

  static MLXCEL_INLINE int offset(int r) { return (r * Lanes + lane()) * RunLength; }
  static MLXCEL_INLINE bool holds(int r) {
    return (r + 1) * Lanes * RunLength <= KeySize || offset(r) < KeySize;
  }

  template <typename Body>
  static MLXCEL_INLINE void each(Body &&body) {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
#pragma unroll
      for (int c = 0; c < RunLength; ++c)
        body(r, c);
  }

  static MLXCEL_INLINE Run readRun(const float *from, int r) {
    return holds(r) ? loadVector<RunLength>(from + offset(r)) : Run{};
  }

  static MLXCEL_INLINE float total(const float (&sums)[4]) {
    return laneReduce<false, Lanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  static MLXCEL_INLINE void write(float *to, const Part &part) {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
      if (holds(r))
        storeVector(to + offset(r), part.runs[r]);
  }

  MLXCEL_INLINE void fade(float decay) {
    each([&](int r, int c) { state.runs[r].at[c] *= decay; });
  }

  MLXCEL_INLINE void add(const Part &key, float delta) {
    each([&](int r, int c) {
      state.runs[r].at[c] = math::fma(key.runs[r].at[c], delta, state.runs[r].at[c]);
    });
  }

  MLXCEL_INLINE float *home() const { return memory + (head * ValueSize + index()) * KeySize; }
  MLXCEL_INLINE u32 entry(u32 position) const {
    return position % Shape::LogRing * Shape::Heads + head;
  }
  MLXCEL_INLINE float *loggedKey(int position) const {
    return memory + Shape::StateFloats + entry(position) * KeySize;
  }
  MLXCEL_INLINE float *loggedDelta(int position, int column) const {
    return memory + Shape::StateFloats + Entries * KeySize + (entry(position) * ValueSize + column);
  }
  MLXCEL_INLINE float *loggedDecay(int position) const {
    return memory + Shape::StateFloats + Entries * (KeySize + ValueSize) + entry(position);
  }

  float *memory;
};

} // namespace mlxcel::kernels::recurrence
