// How a warp brings a slab of weights to shared memory. Each kind has:
//
//   Bytes, Columns                  Of one slab.
//   PerTile                         The slabs of 8 rows of the matrix.
//   copy(to, weights, slab, tilesOn)
//       Starts the copy of a slab, counted from the tensor's start; or of that `tilesOn` tiles
//       further on, to as many places further on. Calls that differ only in that constant share
//       their address arithmetic.
//   prefetch(weights, slab)         Asks L2 for it.
#pragma once

#include "kernels/cuda/Vector.h"
#include "kernels/cuda/Warp.h"
#include "kernels/cuda/Weights.h"

namespace mlxcel::kernels::matmul {

/// What one request brings to L2.
constexpr int PrefetchBytes = 64;

/// As it lies in the tensor, for lanes that each decode a chunk of their own.
template <typename Format, int Width>
struct PlainSlab : Slabs<Format, Width> {
  using Base = Slabs<Format, Width>;
  static constexpr int Columns = Base::Steps * StepColumns;

  static MLXCEL_INLINE void copy(u8 *to, const u8 *weights, u32 slab, int tilesOn = 0) {
    constexpr int Pieces = Base::Bytes / 16;
#pragma unroll
    for (int first = 0; first < Pieces; first += 32)
      if (first + 32 <= Pieces || laneIndex() < Pieces % 32)
        copyPiece(to + 16 * laneIndex(), weights + u64(slab) * Base::Bytes + 16 * laneIndex(),
                  first, tilesOn);
  }

  static MLXCEL_INLINE void prefetch(const u8 *weights, u32 slab) {
#pragma unroll
    for (int first = 0; first < Base::Bytes; first += 32 * PrefetchBytes)
      if (const int own = first + PrefetchBytes * laneIndex(); own < Base::Bytes)
        prefetchToL2(weights + u64(slab) * Base::Bytes + own);
  }

protected:
  /// The one that lies `pieces` of 16 bytes further on, on both sides.
  static MLXCEL_INLINE void copyPiece(u8 *to, const u8 *from, int pieces, int tilesOn) {
    copyWeightsAsync(to, 16 * pieces + tilesOn * Base::Bytes,
                     from + (16 * pieces + tilesOn * Base::layout().tileBytes()));
  }
};

/// For `mma`, which spreads each chunk over a quad: lane 4 * row + q takes its words q and q + 4.
template <typename Format, int Width>
struct QuadSlab : PlainSlab<Format, Width> {
  using Base = PlainSlab<Format, Width>;

  /// The whole planes of each step, swizzled, and then what lies between and after them.
  static MLXCEL_INLINE void copy(u8 *to, const u8 *weights, u32 slab, int tilesOn = 0) {
    constexpr int StepPieces = Base::layout().stepBytes() / 16, PlanePieces = 32 * WholePlanes;
    constexpr int Rest = Base::Bytes / 16 - Base::Steps * PlanePieces;
    const u8 *from = weights + u64(slab) * Base::Bytes;
#pragma unroll
    for (int plane = 0; plane < Base::Steps * WholePlanes; ++plane)
      Base::copyPiece(to + 16 * swizzled(laneIndex()), from + 16 * laneIndex(),
                      plane % Base::Steps * StepPieces + plane / Base::Steps * 32, tilesOn);
#pragma unroll
    for (int first = 0; first < Rest; first += 32) {
      const bool isPastSecond = Base::Steps > 1 && first + laneIndex() >= StepPieces - PlanePieces;
      const u32 own = 16 * (laneIndex() + (isPastSecond ? PlanePieces : 0));
      if (first + 32 <= Rest || laneIndex() < Rest % 32)
        Base::copyPiece(to + own, from + own, PlanePieces + first, tilesOn);
    }
  }

  /// For each chunk of a step, this lane's word of the `plane`th four.
  static MLXCEL_INLINE void loadPlane(const u8 *slab, int step, int plane, u32 (&words)[4]) {
    loadMatrices(words, slab + Base::layout().wordOffset(step, 0, 4 * plane) +
                            16 * swizzled(laneIndex() % 8 * 4 + laneIndex() / 8));
  }

  /// codes[half][chunk], less `Zero`. They are signed bytes, unless that is 0.
  template <int Zero>
  static MLXCEL_INLINE void loadCodes(const u8 *slab, int step, u32 (&codes)[2][4]) {
    if constexpr (InPlanes)
      decodePlanes<Zero>(slab, step, codes);
    else
      decodeAndExchange<Zero>(slab, step, codes);
  }

private:
  static constexpr bool InPlanes = requires { Format::InPlanes; };
  static constexpr int WholePlanes = InPlanes ? Format::Words / 4 : 0;

  /// Puts one chunk of the 8 rows in 8 different banks.
  static MLXCEL_INLINE u32 swizzled(u32 piece) { return piece ^ (piece >> 3 & 3); }

  template <int Zero>
  static MLXCEL_INLINE u32 centred(u32 codes) {
    return Zero ? (codes + (128 - Zero) * 0x01010101U) ^ 0x80808080U : codes;
  }

  /// With its own bits of each plane where those of word 0 belong, a lane decodes only its share.
  template <int Zero>
  static MLXCEL_INLINE void decodePlanes(const u8 *slab, int step, u32 (&codes)[2][4]) {
    constexpr int Words = Format::Words, Pairs = Words & 4, Singles = Words & 6;
    const u32 quad = laneIndex() / 4 * 4, q = laneIndex() % 4;
    const auto planeAt = [&](int word) {
      return reinterpret_cast<const u32 *>(slab + Base::layout().wordOffset(step, 0, word));
    };
    u32 words[4][Words] = {};
#pragma unroll
    for (int plane = 0; plane < WholePlanes; ++plane) {
      u32 loaded[4];
      loadPlane(slab, step, plane, loaded);
#pragma unroll
      for (int chunk = 0; chunk < 4; ++chunk)
        words[chunk][4 * plane] = loaded[chunk];
    }
#pragma unroll
    for (int chunk = 0; chunk < 4; ++chunk) {
      if constexpr ((Words & 2) != 0)
        words[chunk][Pairs] = planeAt(Pairs)[2 * (quad + chunk) + q / 2] >> q % 2 * 2;
      if constexpr ((Words & 1) != 0)
        words[chunk][Singles] = loadVector<4>(planeAt(Singles) + quad).at[chunk] >> q;
      if constexpr ((Words == 5 || Words == 6) && Zero == 1 << (Words - 1)) {
        // Centring changes only the high nibbles, so both halves' are done in one word.
        constexpr u32 Ones = 0x11111111, High = 0xF0F0F0F0, Top = Zero / 16;
        const u32 low = words[chunk][0];
        const u32 high = ((words[chunk][4] & (2 * Top - 1) * Ones) + (8 - Top) * Ones) ^ 8 * Ones;
        codes[0][chunk] = selectBits(High, high << 4, low);
        codes[1][chunk] = selectBits(High, high, low >> 4);
      } else {
        u32 all[8];
        Format::template codes<ThreadLanes>(words[chunk], 0, all);
        codes[0][chunk] = centred<Zero>(all[0]);
        codes[1][chunk] = centred<Zero>(all[4]);
      }
    }
  }

  /// Each lane decodes a whole chunk, and its quad transposes them.
  template <int Zero>
  static MLXCEL_INLINE void decodeAndExchange(const u8 *slab, int step, u32 (&codes)[2][4]) {
    u32 all[8];
    typename Base::Chunk(slab, step, laneIndex()).codes(all);
#pragma unroll
    for (int bit = 1; bit < 4; bit *= 2)
#pragma unroll
      for (int j = 0; j < 8; ++j)
        if (!(j & bit)) {
          const bool upper = laneIndex() & bit;
          const u32 taken = __shfl_xor_sync(AllLanes, upper ? all[j] : all[j | bit], bit);
          all[j] = upper ? taken : all[j];
          all[j | bit] = upper ? all[j | bit] : taken;
        }
#pragma unroll
    for (int j = 0; j < 8; ++j)
      codes[j / 4][j % 4] = centred<Zero>(all[j]);
  }
};

/// Float weights are row-major, so here a slab is 8 rows by `FloatPitch` columns, gathered by the
/// copy. Lane 4 * row + q takes every fourth 16-byte piece of its row.
template <typename Format, int Width>
struct FloatSlab {
  static constexpr int Columns = FloatPitch, PerTile = ceilDiv(Width, Columns);
  static constexpr int RowPieces = Columns * Format::Bytes / 16, Bytes = 16 * TileRows * RowPieces;

  static MLXCEL_INLINE void copy(u8 *to, const u8 *weights, u32 slab, int tilesOn = 0) {
    const u32 row = u32(laneIndex()) / RowPieces, piece = u32(laneIndex()) % RowPieces;
    const u64 first = u64(slab / PerTile) * TileRows + row;
    const u8 *from = weights + 16 * ((first * PerTile + slab % PerTile) * RowPieces + piece);
    to += 16 * (piece / 4 * 32 + row * 4 + piece % 4);
#pragma unroll
    for (int rows = 0; rows < TileRows; rows += 32 / RowPieces)
      copyWeightsAsync(to, 64 * rows + tilesOn * Bytes,
                       from + u64(16) * (rows + tilesOn * TileRows) * PerTile * RowPieces);
  }

  static MLXCEL_INLINE void prefetch(const u8 *weights, u32 slab) {
    constexpr u32 RowBytes = 16 * RowPieces, PerRow = RowBytes / PrefetchBytes;
    const u64 row = u64(slab / PerTile) * TileRows + laneIndex() / PerRow;
    if (laneIndex() < TileRows * PerRow)
      prefetchToL2(weights + (row * PerTile + slab % PerTile) * RowBytes +
                   laneIndex() % PerRow * PrefetchBytes);
  }

  /// This lane's `index`th piece.
  static MLXCEL_INLINE Vector<u32, 4> load(const u8 *slab, int index) {
    return loadVector<4>(reinterpret_cast<const u32 *>(slab) + 4 * (32 * index + laneIndex()));
  }
};

} // namespace mlxcel::kernels::matmul
