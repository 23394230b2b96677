// Float weights times many input rows. A panel of the tile is transposed so that lanes are weight
// rows. That costs a few operations a vector, once, and leaves nothing but multiply-adds.
#pragma once

#include "kernels/cpu/FloatProduct.h"

namespace mlxcel::kernels::cpu {

/// Fewer input rows do not repay that. Panels round differently from `multiplyFloats`, so
/// decode never takes them.
constexpr int FewestPanelInputs = 16;

/// A panel's words a lane, which keep it in the nearest cache, and the inputs that meet it at once.
constexpr int PanelDepth = 128, PanelBand = 8;
static_assert(MaxBatch % PanelBand == 0);

/// What a panel's word is: here one column, as float32.
template <class Format>
struct PanelWords {
  static constexpr int Columns = 1;

  template <int Count>
  static MLXCEL_INLINE Float weights(const u8 *address) {
    return loadWeights<Format, Count>(address);
  }
  /// The words of `Count` inputs, which it may put in `room`.
  template <int Count>
  static MLXCEL_INLINE const float *inputs(const float *values, float *) {
    return values;
  }
  static MLXCEL_INLINE Float multiplyAdd(Float a, Float b, Float c) { return fma(a, b, c); }
};

#if defined(MLXCEL_BF16)
/// Two columns. The inputs are rounded to bfloat16, as in a GPU's prefill.
template <>
struct PanelWords<format::BF16> {
  static constexpr int Columns = 2;

  template <int Count>
  static MLXCEL_INLINE Float weights(const u8 *address) {
    return load(address, 2 * Count);
  }
  template <int Count>
  static MLXCEL_INLINE const float *inputs(const float *values, float *room) {
    MLXCEL_UNROLL
    for (int k = 0; k < Count; k += 2 * Lanes) {
      const int low = least(Count - k, Lanes), high = least(Count - k - low, Lanes);
      store(room + k / 2, toPairs(load(values + k, 4 * low), load(values + k + low, 4 * high)));
    }
    return room;
  }
  static MLXCEL_INLINE Float multiplyAdd(Float a, Float b, Float c) { return dotPairs(a, b, c); }
};
#endif

/// `Width` columns of a tile whose rows have `Columns`.
template <class Format, int Columns, int Width>
class FloatPanel {
public:
  /// Rows past `rows` repeat the last.
  MLXCEL_INLINE FloatPanel(const u8 *tile, int rows, int first) : first(first) {
    constexpr int Whole = Width / SquareColumns * SquareColumns;
    for (int v = 0; v < TileVectors; ++v) {
      MLXCEL_ROLLED
      for (int column = 0; column < Whole; column += SquareColumns)
        fillSquare<SquareColumns>(tile, rows, v, column);
      if constexpr (Whole < Width)
        fillSquare<Width - Whole>(tile, rows, v, Whole);
    }
  }

  /// Adds to each input's sums. Meanwhile fetches the panel's size in bytes from `ahead`.
  MLXCEL_INLINE void multiply(const u8 *const *inputs, int count, const u8 *ahead,
                              TileSums *sums) const {
    const int step = TileRows * Words::Columns * Format::Bytes / piecesOf(count, PanelBand);
    for (int lead = 0; lead < count; lead += PanelBand, ahead += step * Depth) {
      alignas(CacheLine) float room[PanelBand][PanelDepth];
      const float *own[PanelBand];
      MLXCEL_UNROLL
      for (int r = 0; r < PanelBand; ++r) {
        const auto *row = reinterpret_cast<const float *>(inputs[least(lead + r, count - 1)]);
        own[r] = Words::template inputs<Width>(row + first, room[r]);
      }
      multiplyBand(own, ahead, step, sums + lead);
    }
  }

private:
  using Words = PanelWords<Format>;
  static constexpr int SquareColumns = Lanes * Words::Columns;
  static constexpr int Depth = piecesOf(Width, Words::Columns);

  template <int Count>
  MLXCEL_INLINE void fillSquare(const u8 *tile, int rows, int v, int column) {
    Float square[Lanes];
    MLXCEL_UNROLL
    for (int i = 0; i < Lanes; ++i) {
      const u64 row = least(v * Lanes + i, rows - 1);
      square[i] =
          Words::template weights<Count>(tile + (row * Columns + first + column) * Format::Bytes);
    }
    transpose(square);
    MLXCEL_UNROLL
    for (int i = 0; i < Lanes; ++i)
      words[column / Words::Columns + i].vectors[v] = square[i];
  }

  MLXCEL_INLINE void multiplyBand(const float *const *inputs, const u8 *ahead, int step,
                                  TileSums *sums) const {
    Float own[PanelBand][TileVectors] = {};
    MLXCEL_ROLLED
    for (int k = 0; k < Depth; ++k, ahead += step) {
      __builtin_prefetch(ahead, 0, 2);
      MLXCEL_UNROLL
      for (int r = 0; r < PanelBand; ++r) {
        const auto value = Float(load<u32>(inputs[r] + k) | Word{}); // A pair is no number.
        MLXCEL_UNROLL
        for (int v = 0; v < TileVectors; ++v)
          own[r][v] = Words::multiplyAdd(words[k].vectors[v], value, own[r][v]);
      }
    }
    MLXCEL_UNROLL
    for (int r = 0; r < PanelBand; ++r) {
      MLXCEL_UNROLL
      for (int v = 0; v < TileVectors; ++v)
        sums[r].vectors[v] += own[r][v];
    }
  }

  TileSums words[PanelDepth];
  int first;
};

/// As `multiplyFloats`, but `sums` has room for a multiple of `PanelBand`. Fetches the next tile.
template <class Format, int Columns>
MLXCEL_OUTLINED void multiplyPanels(const u8 *tile, int rows, const u8 *const *inputs, int count,
                                    TileSums *sums) {
  constexpr int Width = PanelDepth * PanelWords<Format>::Columns, Whole = Columns / Width * Width;
  const auto ahead = [&](u64 first) { return tile + (Columns + first) * TileRows * Format::Bytes; };
  for (int r = 0; r < piecesOf(count, PanelBand) * PanelBand; ++r)
    sums[r] = {};
  for (int first = 0; first < Whole; first += Width)
    FloatPanel<Format, Columns, Width>(tile, rows, first)
        .multiply(inputs, count, ahead(first), sums);
  if constexpr (Whole < Columns)
    FloatPanel<Format, Columns, Columns - Whole>(tile, rows, Whole)
        .multiply(inputs, count, ahead(Whole), sums);
}

} // namespace mlxcel::kernels::cpu
