// Runs a hook's scalar code over a run of columns, in loops that the compiler vectorises.
#pragma once

#include "kernels/common/Hook.h"
#include "kernels/cpu/Layouts.h"
#include "kernels/cpu/Simd.h"
#include "kernels/cpu/Worker.h"

namespace mlxcel::kernels::cpu {

/// Columns that a loop takes at a time, where the hook leaves the choice.
constexpr int Piece = 256;

/// An epilogue's operands: `anchor[t]` at column `first + i` is `values[t * stride + i]`.
template <int Count>
struct Anchors {
  const float *values = nullptr;
  int stride = 0;
};

template <class Hook, int AnchorCount>
struct HookRun {
  const Arguments &args;
  int row;
  int first;
  Anchors<AnchorCount> anchors;
  float reduced[Hook::Reductions + 1] = {};

  /// Values are computed afresh for each reduction, which is cheaper than keeping them.
  template <int Known>
  MLXCEL_INLINE typename Hook::Values valuesAt(int column) const {
    typename Hook::Values values;
    if constexpr (AnchorCount > 0) {
      MLXCEL_UNROLL
      for (int t = 0; t < AnchorCount; ++t)
        values.anchor[t] = anchors.values[t * anchors.stride + column - first];
    }
    if constexpr (Known > 0) {
      MLXCEL_UNROLL
      for (int k = 0; k < Known; ++k)
        values.reduced[k] = reduced[k];
    }
    Hook::prepare(args, row, column, values);
    Hook::load(args, row, column, values);
    return values;
  }

  template <int K>
  MLXCEL_INLINE float termAt(int column) const {
    auto values = valuesAt<K>(column);
    return Hook::template term<K>(values);
  }

  /// Reductions K and up, over the span that starts at `start`.
  template <int K = 0>
  MLXCEL_INLINE void reduce(int start) {
    if constexpr (K < Hook::Reductions) {
      constexpr bool IsMax = Hook::isMax(K);
      const Float neutral = splat(IsMax ? -math::infinity() : 0.0F);
      Float total = neutral;
      for (int from = 0; from < Hook::Span; from += Piece) {
        const int count = Hook::Span % Piece == 0 ? Piece : least(Piece, Hook::Span - from);
        alignas(Float) float terms[Piece];
        if (count % Lanes != 0)
          store(terms + count / Lanes * Lanes, neutral);
        MLXCEL_VECTORISE
        for (int i = 0; i < count; ++i)
          terms[i] = termAt<K>(start + from + i);
        Float piece = neutral;
        for (int i = 0; i < count; i += Lanes)
          piece = IsMax ? larger(piece, load(terms + i)) : piece + load(terms + i);
        total = IsMax ? larger(total, piece) : total + piece;
      }
      reduced[K] = reduceLanes<IsMax>(total)[0];
      reduce<K + 1>(start);
    }
  }

  template <bool GivesValues>
  MLXCEL_INLINE void finishAt(int column, float *results) const {
    auto values = valuesAt<Hook::Reductions>(column);
    if constexpr (GivesValues)
      results[column - first] = Hook::value(values);
    if constexpr (Hook::Stores)
      Hook::store(args, row, column, values);
  }

  template <bool GivesValues>
  MLXCEL_INLINE void run(int count, float *results) {
    const int span = Hook::Reductions > 0 ? Hook::Span : count;
    for (int start = first; start < first + count; start += span) {
      reduce(start);
      MLXCEL_VECTORISE
      for (int i = 0; i < span; ++i)
        finishAt<GivesValues>(start + i, results);
    }
  }
};

/// An input hook's values at `count` columns from `first`, which are whole spans. Also stores.
template <class Hook>
MLXCEL_INLINE void evaluate(const Arguments &args, int row, int first, int count, float *results) {
  HookRun<Hook, 0>{args, row, first, {}}.template run<true>(count, results);
}

/// The same for an epilogue, which only stores.
template <class Hook, int AnchorCount = 0>
MLXCEL_INLINE void finish(const Arguments &args, int row, int first, int count,
                          Anchors<AnchorCount> anchors = {}) {
  HookRun<Hook, AnchorCount>{args, row, first, anchors}.template run<false>(count, nullptr);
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
