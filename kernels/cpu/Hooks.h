// Runs a hook's scalar code over a run of columns, in loops that the compiler vectorises.
#pragma once

#include "kernels/common/CpuLayouts.h"
#include "kernels/common/Hook.h"
#include "kernels/common/Worker.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

/// An epilogue's operands: `anchor[t]` at column `first + i` is `values[t * stride + i]`.
template <int Count>
struct Anchors {
  const float *values = nullptr;
  int stride = 0;
};

/// `Run` columns of a row from `first`, which is a multiple of it, or as many as the hook has.
template <class Hook, int Run, int AnchorCount>
struct HookRun {
  static constexpr int Span = Hook::Reductions > 0 ? Hook::Span : Run;
  static constexpr bool WholeVectors = Span % Lanes == 0 && Hook::Width % Lanes == 0;
  static_assert(Run % Span == 0 && ColumnRun % Lanes == 0);

  const Arguments &args;
  int row;
  int first;
  Anchors<AnchorCount> anchors;
  float reduced[Hook::Reductions + 1] = {};

  static MLXCEL_INLINE int lanesFrom(int base, int end) {
    return WholeVectors ? Lanes : least(Lanes, end - base);
  }

  /// Values are computed afresh for each reduction, which is cheaper than keeping them.
  template <int Known>
  MLXCEL_INLINE typename Hook::Values valuesAt(int base, int lane) const {
    typename Hook::Values values;
    MLXCEL_UNROLL
    for (int t = 0; t < AnchorCount; ++t)
      values.anchor[t] = (anchors.values + t * anchors.stride + base - first)[lane];
    MLXCEL_UNROLL
    for (int k = 0; k < Known; ++k)
      values.reduced[k] = reduced[k];
    Hook::prepare(args, row, base + lane, values, WholeVectors ? lane : 0);
    Hook::load(args, row, base + lane, values, WholeVectors ? lane : 0);
    return values;
  }

  template <int K>
  MLXCEL_INLINE float termAt(int base, int lane) const {
    return Hook::template term<K>(valuesAt<K>(base, lane));
  }

  /// Reductions K and up.
  template <int K = 0>
  MLXCEL_INLINE void reduce(int start, int end) {
    if constexpr (K < Hook::Reductions) {
      constexpr bool IsMax = Hook::isMax(K);
      const Float neutral = splat(IsMax ? -math::infinity() : 0.0F);
      Float total = neutral;
      MLXCEL_ROLLED
      for (int base = start; base < end; base += Lanes) {
        alignas(Float) float terms[Lanes];
        store(terms, neutral);
        const int lanes = lanesFrom(base, end);
        MLXCEL_VECTORISE
        for (int lane = 0; lane < lanes; ++lane)
          terms[lane] = termAt<K>(base, lane);
        total = IsMax ? larger(total, load(terms)) : total + load(terms);
      }
      reduced[K] = reduceLanes<IsMax>(total)[0];
      reduce<K + 1>(start, end);
    }
  }

  template <bool GivesValues>
  MLXCEL_INLINE void finishAt(int base, int lane, float *results) const {
    const auto values = valuesAt<Hook::Reductions>(base, lane);
    if constexpr (GivesValues)
      (results + base - first)[lane] = Hook::value(values);
    if constexpr (Hook::Stores)
      Hook::store(args, row, base + lane, values, WholeVectors ? lane : 0);
  }

  template <bool GivesValues>
  MLXCEL_INLINE void run(float *results) {
    MLXCEL_ROLLED
    for (int span = 0; span < Run / Span; ++span) {
      const int start = first + span * Span;
      const int end = Hook::Width % Span ? least(start + Span, Hook::Width) : start + Span;
      reduce(start, end);
      MLXCEL_ROLLED
      for (int base = start; base < end; base += Lanes) {
        const int lanes = lanesFrom(base, end);
        MLXCEL_VECTORISE
        for (int lane = 0; lane < lanes; ++lane)
          finishAt<GivesValues>(base, lane, results);
      }
    }
  }
};

/// An input hook's values over its `index`th run of `Run` columns, which are whole spans. It also
/// stores.
template <class Hook, int Run = Hook::Width>
MLXCEL_INLINE void evaluate(const Arguments &args, int row, int index, float *results) {
  HookRun<Hook, Run, 0>{args, row, index * Run, {}}.template run<true>(results);
}

/// The same for an epilogue, which only stores.
template <class Hook, int Run = Hook::Width, int AnchorCount = 0>
MLXCEL_INLINE void finish(const Arguments &args, int row, int index,
                          Anchors<AnchorCount> anchors = {}) {
  HookRun<Hook, Run, AnchorCount>{args, row, index * Run, anchors}.template run<false>(nullptr);
}

/// A kernel's scratch starts with one record a row, whose fields its schedule places.
template <class Tile, typename T = float>
MLXCEL_INLINE T *rowField(const Arguments &args, int row, int offset) {
  return reinterpret_cast<T *>(static_cast<u8 *>(args.scratch) + u64(row) * Tile::RowBytes +
                               offset);
}

MLXCEL_INLINE const Matrix &matrixOperand(const Arguments &args, int index) {
  return *static_cast<const Matrix *>(args.operand[index]);
}

} // namespace mlxcel::kernels::cpu
