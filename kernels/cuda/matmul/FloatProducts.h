// Float and FP8 weights times float inputs, on tensor cores at every row count. Products.h says
// what a product offers.
//
// An input is split in two bfloat16. The two parts of an octet of rows are the 16 rows of an `mma`,
// and a tile is its 8 columns. Weights that bfloat16 cannot hold are split too.
#pragma once

#include "kernels/cuda/SplitPair.h"
#include "kernels/cuda/matmul/SharedSlabs.h"

namespace mlxcel::kernels::matmul {

template <int Tiles, int Rows, int Pitch>
class FloatSums {
  static constexpr int Octets = ceilDiv(Rows, 8), Results = 2 * Tiles * Octets;

public:
  static MLXCEL_INLINE u32 rowOfLane() { return threadIdx.x / 4 % 8; }
  static MLXCEL_INLINE u32 columnOfLane() { return threadIdx.x % 4 * 2; }

  template <typename Body>
  MLXCEL_INLINE void take(Body &&body) {
#pragma unroll
    for (int i = 0; i < Results; ++i) {
      if (hasRow())
        body(i / 2 / Tiles * 8, i / 2 % Tiles * TileRows + i % 2, running[i]);
      running[i] = 0;
    }
  }

protected:
  /// What tensor cores add up. They truncate, so this stays short and the totals are kept apart.
  using Batch = float[Octets][Tiles][4];

  /// Four weights of each tile, in `Parts` of bfloat16, meet the inputs from `column` on.
  template <int Parts>
  static MLXCEL_INLINE void multiply(Batch &batch, const u32 (&weights)[Tiles][Parts][2],
                                     const u8 *inputs, u32 column) {
    // Lanes without a row repeat another's, which takes fewer instructions than leaving them out.
    inputs += rowOfLane() % Rows * Pitch + 4 * column;
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      const auto x = loadVector<4>(reinterpret_cast<const u32 *>(inputs + 8 * octet * Pitch));
#pragma unroll
      for (int i = 0; i < Tiles * Parts; ++i)
        mmaBFloat(batch[octet][i / Parts], x.at, weights[i / Parts][i % Parts][0],
                  weights[i / Parts][i % Parts][1]);
    }
  }

  /// `scale(tile, i)` is that of this lane's `i`th row of the tile.
  template <typename Scale>
  MLXCEL_INLINE void keep(const Batch &batch, Scale &&scale) {
#pragma unroll
    for (int i = 0; i < Results; ++i) {
      const float (&sums)[4] = batch[i / 2 / Tiles][i / 2 % Tiles];
      running[i] =
          math::fma(scale(i / 2 % Tiles, i % 2), sums[i % 2] + sums[2 + i % 2], running[i]);
    }
  }

private:
  static MLXCEL_INLINE bool hasRow() { return Rows >= 8 || rowOfLane() < Rows; }

  float running[Results] = {};
};

template <typename Format, int Width, int Tiles, int Rows, int Pitch>
class FloatProduct : public FloatSums<Tiles, Rows, Pitch> {
  using Base = FloatSums<Tiles, Rows, Pitch>;
  static constexpr int PieceValues = 16 / Format::Bytes, Parts = Format::IsBFloat ? 1 : 2;

public:
  using Slab = FloatSlab<Format, Width>;

  MLXCEL_INLINE void add(const u8 *slabs, const u8 *inputs, const float *) {
#pragma unroll
    for (int first = 0; first < LanePieces; first += BatchPieces) {
      typename Base::Batch batch = {};
#pragma unroll
      for (int index = first; index < first + BatchPieces; ++index)
        addPiece(batch, slabs, inputs, index);
      this->keep(batch, [](int, int) { return 1.0F; });
    }
  }

private:
  static constexpr int LanePieces = Slab::RowPieces / 4;
  static constexpr int BatchPieces = 2; // A batch's `mma`s wait for each other.

  static MLXCEL_INLINE void addPiece(typename Base::Batch &batch, const u8 *slabs, const u8 *inputs,
                                     int index) {
    Vector<u32, 4> pieces[Tiles];
#pragma unroll
    for (int t = 0; t < Tiles; ++t)
      pieces[t] = Slab::load(slabs + t * Slab::Bytes, index);
#pragma unroll
    for (int first = 0; first < PieceValues; first += 4) {
      u32 weights[Tiles][Parts][2];
#pragma unroll
      for (int t = 0; t < Tiles; ++t)
        decode(pieces[t].at, first, weights[t]);
      Base::multiply(batch, weights, inputs, (4 * index + laneIndex() % 4) * PieceValues + first);
    }
  }

  static MLXCEL_INLINE void decode(const u32 *words, int first, u32 (&weights)[Parts][2]) {
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const int at = first + 2 * pair;
      if constexpr (Parts == 1) {
        weights[0][pair] = words[at / 2];
      } else {
        const SplitPair split(floatAt<Format>(words, at), floatAt<Format>(words, at + 1));
        weights[0][pair] = split.high;
        weights[1][pair] = split.low;
      }
    }
  }
};

/// FP8 lies in slabs as the other quantised formats do. Its values are exact in bfloat16.
template <typename Format, int Width, int Tiles, int Rows, int Pitch>
class ScaledFloatProduct : public FloatSums<Tiles, Rows, Pitch> {
  using Base = FloatSums<Tiles, Rows, Pitch>;
  static constexpr int SameScale = Format::ChunksPerGroup < 4 ? Format::ChunksPerGroup : 4;

public:
  using Slab = QuadSlab<Format, Width>;

  MLXCEL_INLINE void add(const u8 *slabs, const u8 *inputs, const float *) {
#pragma unroll
    for (int step = 0; step < Slab::Steps; ++step) {
      u32 words[Tiles][2][4]; // [half][chunk]
#pragma unroll
      for (int i = 0; i < 2 * Tiles; ++i)
        Slab::loadPlane(slabs + i / 2 * Slab::Bytes, step, i % 2, words[i / 2][i % 2]);
#pragma unroll
      for (int chunk = 0; chunk < 4; chunk += SameScale) {
        typename Base::Batch batch = {};
#pragma unroll
        for (int half = 2 * chunk; half < 2 * (chunk + SameScale); ++half) {
          u32 weights[Tiles][1][2];
#pragma unroll
          for (int t = 0; t < Tiles; ++t) {
            float values[4];
            Format::template values<ThreadLanes>(words[t][half % 2][half / 2], values);
            weights[t][0][0] = packBFloats(values[0], values[1]);
            weights[t][0][1] = packBFloats(values[2], values[3]);
          }
          Base::multiply(batch, weights, inputs,
                         step * StepColumns + 16 * half + laneIndex() % 4 * 4);
        }
        this->keep(batch, [&](int t, int i) {
          const u32 lane = 4 * (Base::columnOfLane() + i) + chunk;
          return typename Slab::Chunk(slabs + t * Slab::Bytes, step, lane).scales().scale[0];
        });
      }
    }
  }
};

} // namespace mlxcel::kernels::matmul
