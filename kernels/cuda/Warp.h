// Reductions across lanes and warps, and hooks evaluated by them. Each has one fixed order.
#pragma once

#include "kernels/common/Hook.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

constexpr u32 AllLanes = 0xFFFFFFFFU;

MLXCEL_INLINE int laneIndex() { return threadIdx.x % 32; }
MLXCEL_INLINE int warpIndex() { return threadIdx.x / 32; }

/// The same, in a form that the compiler knows to be uniform. The whole warp must call it.
MLXCEL_INLINE int uniformWarpIndex() { return __shfl_sync(AllLanes, warpIndex(), 0); }

template <bool Max>
MLXCEL_INLINE float combine(float a, float b) {
  return Max ? math::max(a, b) : a + b;
}

template <bool Max>
MLXCEL_INLINE float neutral() {
  return Max ? -math::infinity() : 0.0F;
}

/// Over aligned runs of `Lanes` lanes. The whole warp takes part, and every lane gets the result.
template <bool Max, int Lanes = 32>
MLXCEL_INLINE float laneReduce(float value) {
#pragma unroll
  for (int step = 1; step < Lanes; step *= 2)
    value = combine<Max>(value, __shfl_xor_sync(AllLanes, value, step));
  return value;
}

/// Four chains, so that the additions overlap.
template <bool Max, int Count>
MLXCEL_INLINE float combineAll(const float *values) {
  float chains[4] = {neutral<Max>(), neutral<Max>(), neutral<Max>(), neutral<Max>()};
#pragma unroll
  for (int i = 0; i < Count; ++i)
    chains[i % 4] = i < 4 ? values[i] : combine<Max>(chains[i % 4], values[i]);
  return combine<Max>(combine<Max>(chains[0], chains[1]), combine<Max>(chains[2], chains[3]));
}

/// Over the block, through `Warps` floats of shared memory. A barrier must separate two uses of
/// the same floats.
template <bool Max, int Warps>
MLXCEL_INLINE float blockReduce(float value, float *partials) {
  value = laneReduce<Max>(value);
  if constexpr (Warps > 1) {
    if (laneIndex() == 0)
      partials[warpIndex()] = value;
    __syncthreads();
    value = combineAll<Max, Warps>(partials);
  }
  return value;
}

/// `Count` columns of a hook, shared among `Threads` threads and kept in registers from the loads
/// to the stores. A thread holds runs of `Run` adjacent columns, so its loads can be vectors.
template <typename Hook, int Count, int Threads, int Run = Count % 4 == 0 ? 4 : 1>
struct Columns {
  static constexpr int Runs = (Count + Threads * Run - 1) / (Threads * Run);
  typename Hook::Values values[Runs][Run];
  int row;
  u32 first;
  u32 thread;

  MLXCEL_INLINE Columns() {}
  MLXCEL_INLINE Columns(int row, int first, int thread) : row(row), first(first), thread(thread) {}

  /// Where run `r` starts, counted from `first`.
  MLXCEL_INLINE u32 offset(int r) const { return (r * Threads + thread) * Run; }
  MLXCEL_INLINE bool holds(int r) const {
    return (r + 1) * Threads * Run <= Count || offset(r) < Count;
  }

  /// Whether any lane of this warp does.
  MLXCEL_INLINE bool warpHolds(int r) const {
    return (r + 1) * Threads * Run <= Count || (r * Threads + thread / 32 * 32) * Run < Count;
  }

  /// Calls `body(values, offset)` for each column that this thread holds.
  template <typename Body>
  MLXCEL_INLINE void each(Body &&body) {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
      if (holds(r)) {
#pragma unroll
        for (int c = 0; c < Run; ++c)
          body(values[r][c], offset(r) + c);
      }
  }

  /// Calls `body(values, column, lane)`, as the hook's loads take them.
  template <typename Body>
  MLXCEL_INLINE void eachLane(Body &&body) {
#pragma unroll
    for (int r = 0; r < Runs; ++r)
      if (holds(r)) {
#pragma unroll
        for (int c = 0; c < Run; ++c)
          body(values[r][c], int(first + offset(r)) + c, Run == 4 ? c : 0);
      }
  }

  MLXCEL_INLINE void prepare(const Arguments &args) {
    eachLane([&](auto &own, int column, int lane) {
      Hook::template prepare<Run == 4>(args, row, column, own, lane);
    });
  }

  MLXCEL_INLINE void load(const Arguments &args) {
    eachLane([&](auto &own, int column, int lane) {
      Hook::template load<Run == 4>(args, row, column, own, lane);
    });
  }

  /// Runs the hook's reductions over all `Count` columns. More than one warp needs
  /// `Reductions * Threads / 32` floats of shared memory.
  MLXCEL_INLINE void reduce(float *partials = nullptr) {
    unrolled<Hook::Reductions>([&](auto index) {
      constexpr int K = decltype(index)::value;
      constexpr bool Max = Hook::isMax(K);
      float total = neutral<Max>();
      each([&](auto &column, u32) { total = combine<Max>(total, Hook::template term<K>(column)); });
      total = blockReduce<Max, Threads / 32>(total, partials + K * (Threads / 32));
      each([&](auto &column, u32) { column.reduced[K] = total; });
    });
  }

  /// Runs them over each `Span` columns, where that is a power of two that one warp's runs cover.
  MLXCEL_INLINE void reduceSpans() {
    unrolled<Hook::Reductions>([&](auto index) {
      constexpr int K = decltype(index)::value;
      constexpr bool Max = Hook::isMax(K);
#pragma unroll
      for (int r = 0; r < Runs; ++r) {
        float total = neutral<Max>();
#pragma unroll
        for (int c = 0; c < Run; ++c)
          if (holds(r))
            total = combine<Max>(total, Hook::template term<K>(values[r][c]));
        total = laneReduce<Max, Hook::Span / Run>(total);
#pragma unroll
        for (int c = 0; c < Run; ++c)
          values[r][c].reduced[K] = total;
      }
    });
  }

  MLXCEL_INLINE void store(const Arguments &args) {
    if constexpr (Hook::Stores)
      each([&](auto &column, u32 at) { Hook::store(args, row, first + at, column); });
  }
};

} // namespace mlxcel::kernels
