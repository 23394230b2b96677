// Rows of float weights, as the checkpoint has them, times rows of float32 activations.
#pragma once

#include "kernels/common/CpuLayouts.h"
#include "kernels/common/Formats.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

template <class Format, int Count>
MLXCEL_INLINE Float loadWeights(const u8 *address) {
  if constexpr (Format::Bytes == 4)
    return load(address, 4 * Count);
  else if constexpr (__is_same(Format, format::F16))
    return fromHalves(load<Shorts>(address, 2 * Count));
  else
    return Format::template decode<RowLanes>(widen(load<Shorts>(address, 2 * Count)));
}

/// Four weight rows times `Inputs` input rows. Each product has one accumulator and one order of
/// summation, whatever `Inputs` is.
template <class Format, int Columns, int Inputs>
struct FloatBlock {
  Float sums[Inputs][4] = {};

  template <int Count>
  MLXCEL_INLINE void accumulate(const u8 *const *weights, const u8 *const *inputs, int column) {
    Float values[Inputs];
    MLXCEL_UNROLL
    for (int r = 0; r < Inputs; ++r)
      values[r] = load(inputs[r] + 4 * column, 4 * Count);
    MLXCEL_UNROLL
    for (int w = 0; w < 4; ++w) {
      const Float weight = loadWeights<Format, Count>(weights[w] + Format::Bytes * column);
      MLXCEL_UNROLL
      for (int r = 0; r < Inputs; ++r)
        sums[r][w] = fma(weight, values[r], sums[r][w]);
    }
  }

  /// Lanes 0 to 3 get the sums of the four vectors.
  static MLXCEL_INLINE Float sumsOf(const Float (&four)[4]) {
    const Int odd = (laneNumbers() & 1) != 0, high = (laneNumbers() & 2) != 0;
    const Float first = (odd ? four[1] : four[0]) + swapLanes<1>(odd ? four[0] : four[1]);
    const Float second = (odd ? four[3] : four[2]) + swapLanes<1>(odd ? four[2] : four[3]);
    Float all = (high ? second : first) + swapLanes<2>(high ? first : second);
    if constexpr (Lanes > 4)
      all += swapLanes<4 % Lanes>(all);
    if constexpr (Lanes > 8)
      all += swapLanes<8 % Lanes>(all);
    return all;
  }

  /// Writes four floats for each input, `TileRows` apart. Meanwhile fetches from `ahead` as many
  /// bytes as it reads, divided by `passes`.
  MLXCEL_INLINE void multiply(const u8 *const *weights, const u8 *const *inputs, const u8 *ahead,
                              int passes, float *results) {
    constexpr int Whole = Columns / Lanes * Lanes, StepBytes = 4 * Lanes * Format::Bytes;
    const int step = StepBytes / passes;
    MLXCEL_ROLLED
    for (int column = 0; column < Whole; column += Lanes, ahead += step) {
      MLXCEL_UNROLL
      for (int line = 0; line < StepBytes; line += CacheLine)
        __builtin_prefetch(ahead + line, 0, 2);
      accumulate<Lanes>(weights, inputs, column);
    }
    if constexpr (Whole < Columns)
      accumulate<Columns - Whole>(weights, inputs, Whole);
    MLXCEL_UNROLL
    for (int r = 0; r < Inputs; ++r) {
      const Float all = sumsOf(sums[r]);
      store(results + r * TileRows, __builtin_shufflevector(all, all, 0, 1, 2, 3));
    }
  }
};

/// The first `rows` of `sums[r]` get those rows of `tile` times `inputs[r]`. `sums` has room for a
/// multiple of four.
template <class Format, int Columns, int Prefetch>
MLXCEL_OUTLINED void multiplyFloats(const u8 *tile, int rows, const u8 *const *inputs, int count,
                                    TileSums *sums) {
  constexpr int Wide = Registers / 8;
  constexpr u64 RowBytes = u64(Columns) * Format::Bytes;
  // With few inputs, all meet four weight rows while later ones arrive from memory. With more, a
  // band of them stays in the nearest cache while the tile passes.
  constexpr int FewInputs = 8;
  const int band = count <= FewInputs ? count : Wide, passes = piecesOf(band, Wide);
  for (int lead = 0; lead < count; lead += band) {
    for (int first = 0; first < rows; first += 4) {
      const u8 *weights[4], *own[Wide];
      MLXCEL_UNROLL
      for (int w = 0; w < 4; ++w)
        weights[w] = tile + least(first + w, rows - 1) * RowBytes;
      const u8 *ahead = tile + (first + 3) * RowBytes + Prefetch;
      // A mapped file has small pages. A line from each, far ahead, gets its translation in time.
      for (u64 offset = 0; lead == 0 && offset < 4 * RowBytes; offset += 4096)
        __builtin_prefetch(ahead + (64 << 10) + offset, 0, 1);
      for (int r = lead; r < lead + band; r += Wide, ahead += 4 * RowBytes / passes) {
        MLXCEL_UNROLL
        for (int i = 0; i < Wide; ++i)
          own[i] = inputs[least(r + i, count - 1)];
        float *results = reinterpret_cast<float *>(sums + r) + first;
        if (r + 1 < count)
          FloatBlock<Format, Columns, Wide>().multiply(weights, own, ahead, passes, results);
        else
          FloatBlock<Format, Columns, 1>().multiply(weights, own, ahead, passes, results);
      }
    }
  }
}

} // namespace mlxcel::kernels::cpu
