// A warp's product of one slab in shared memory with the rows staged at `inputs`.
//
// Whatever the row count, a weight row has four running sums, one for each chunk of a step, and
// they end as (s0 + s1) + (s2 + s3). The integer sums are exact, so `dp4a` for one row and `mma`
// for several give the same bits.
#pragma once

#include "kernels/cuda/Warp.h"
#include "kernels/cuda/Weights.h"

namespace mlxcel::kernels {

/// What the quantised products share: the slabs, and one chunk's step of a running sum.
template <typename Format, int Width, typename Input>
struct QuantizedProduct : Slabs<Format, Width> {
  using Base = Slabs<Format, Width>;
  static constexpr int Halves = Format::HalfScales ? 2 : 1;
  static constexpr int Pieces = Base::Bytes / 16, SourceStride = 16 * 32;

  /// Slab `slab`, counted from the start of the tensor.
  static MLXCEL_INLINE const u8 *source(const u8 *weights, u32 slab, u32 piece) {
    return weights + u64(slab) * Base::Bytes + 16 * piece;
  }
  static MLXCEL_INLINE u32 place(u32 piece) { return 16 * piece; }

  static MLXCEL_INLINE float4 meta(u8 *inputs, int row, u32 chunk) {
    const float *at = Input::meta(row, inputs) + chunk * Input::MetaFloats;
    if constexpr (Format::HalfScales)
      return *reinterpret_cast<const float4 *>(at);
    const float2 both = *reinterpret_cast<const float2 *>(at);
    return {both.x, both.y, 0, 0};
  }

  static MLXCEL_INLINE float accumulate(float total, const format::Scales<float> &weights,
                                        float4 input, int low, int high) {
    if constexpr (Format::HalfScales) {
      const float biases = math::fma(weights.bias[1], input.w, weights.bias[0] * input.z);
      const float sum =
          math::fma(weights.scale[1], float(high), math::fma(weights.scale[0], float(low), biases));
      return math::fma(input.x, sum, total);
    }
    return math::fma(input.x, math::fma(weights.scale[0], float(low), weights.bias[0] * input.y),
                     total);
  }
};

template <typename Format, int Width, typename Input>
struct OneRowProduct : QuantizedProduct<Format, Width, Input> {
  using Base = QuantizedProduct<Format, Width, Input>;
  float total = 0;

  // Neighbouring lanes take the same chunk of two rows, which halves the cost of reading the input.
  static MLXCEL_INLINE u32 chunkOfLane() { return threadIdx.x / 2 % 4; }
  static MLXCEL_INLINE u32 rowOfLane() { return threadIdx.x / 8 % 4 * 2 + threadIdx.x % 2; }

  /// `index` is the slab's place along the staged row.
  MLXCEL_INLINE void add(const u8 *slab, u8 *inputs, u32 index) {
#pragma unroll
    for (int step = 0; step < Base::Steps; ++step) {
      const typename Base::Chunk weights(slab, step, 4 * rowOfLane() + chunkOfLane());
      const u32 chunk = (index * Base::Steps + step) * 4 + chunkOfLane();
      const auto *input = reinterpret_cast<const uint4 *>(Input::codes(0, 32 * chunk, inputs));
      u32 codes[8];
      weights.codes(codes);
      int sums[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 x = input[half];
        const u32 *w = codes + 4 * half;
        const int before = half && !Format::HalfScales ? sums[0] : 0;
        sums[half] = dot4(w[3], x.w, dot4(w[2], x.z, dot4(w[1], x.y, dot4(w[0], x.x, before))));
      }
      total = Base::accumulate(total, weights.scales(), Base::meta(inputs, 0, chunk),
                               sums[Format::HalfScales ? 0 : 1], sums[1]);
    }
  }

  /// Writes [row][TileRows] and starts again.
  MLXCEL_INLINE void flush(float *partials) {
    total += __shfl_xor_sync(AllLanes, total, 2);
    total += __shfl_xor_sync(AllLanes, total, 4);
    if (chunkOfLane() == 0)
      partials[rowOfLane()] = total;
    total = 0;
  }
};

/// Each lane gives its own chunk's codes as the B operand. The 16 rows of A are 4 input rows times
/// the 4 chunks of a step, each zero outside its chunk, so no sum mixes two scales.
template <typename Format, int Width, typename Input, int Rows>
struct ManyRowProduct : QuantizedProduct<Format, Width, Input> {
  using Base = QuantizedProduct<Format, Width, Input>;
  // This lane's results: input rows `2 * pair + rowOfLane()`, two weight rows, one chunk.
  static constexpr int Pairs = Rows / 2;
  float totals[Pairs][2] = {};

  static MLXCEL_INLINE u32 chunkOfLane() { return threadIdx.x / 4 % 4; }
  static MLXCEL_INLINE u32 rowOfLane() { return threadIdx.x / 16 % 2; }

  MLXCEL_INLINE void add(const u8 *slab, u8 *inputs, u32 index) {
    const u32 quarter = threadIdx.x % 4;
#pragma unroll
    for (int step = 0; step < Base::Steps; ++step) {
      u32 codes[8];
      typename Base::Chunk(slab, step, laneIndex()).codes(codes);
      format::Scales<float> scales[2];
#pragma unroll
      for (int w = 0; w < 2; ++w)
        scales[w] =
            typename Base::Chunk(slab, step, 4 * (2 * quarter + w) + chunkOfLane()).scales();
      const u32 chunk = (index * Base::Steps + step) * 4 + chunkOfLane();

#pragma unroll
      for (int pair = 0; pair < Pairs; pair += 2) {
        int sums[Base::Halves][4] = {};
        const u8 *own = Input::codes(2 * pair + rowOfLane(), 32 * chunkOfLane(), inputs) +
                        (index * Base::Steps + step) * 256;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          uint4 x = {};
          if (quarter == chunkOfLane())
            x = *reinterpret_cast<const uint4 *>(own + 64 * j);
          mmaBytes(sums[j / 2 % Base::Halves], {x.x, x.y, x.z, x.w}, codes[2 * j],
                   codes[2 * j + 1]);
        }
#pragma unroll
        for (int p = 0; p < 2 && pair + p < Pairs; ++p) {
          const float4 input = Base::meta(inputs, 2 * (pair + p) + rowOfLane(), chunk);
#pragma unroll
          for (int w = 0; w < 2; ++w)
            totals[pair + p][w] =
                Base::accumulate(totals[pair + p][w], scales[w], input, sums[0][2 * p + w],
                                 sums[Base::Halves - 1][2 * p + w]);
        }
      }
    }
  }

  MLXCEL_INLINE void flush(float *partials) {
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair)
#pragma unroll
      for (int w = 0; w < 2; ++w) {
        float total = totals[pair][w];
        total += __shfl_xor_sync(AllLanes, total, 4);
        total += __shfl_xor_sync(AllLanes, total, 8);
        if (chunkOfLane() == 0)
          partials[(2 * pair + rowOfLane()) * TileRows + threadIdx.x % 4 * 2 + w] = total;
        totals[pair][w] = 0;
      }
  }
};

/// FP8 lies in slabs as the other quantised formats do, and meets its inputs as floats.
template <typename Format, int Width, typename Input, int Rows>
struct ScaledFloatProduct : QuantizedProduct<Format, Width, Input> {
  using Base = QuantizedProduct<Format, Width, Input>;
  using Lanes = OneRowProduct<Format, Width, Input>;
  float totals[Rows] = {};

  MLXCEL_INLINE void add(const u8 *slab, u8 *inputs, u32 index) {
    const u32 chunk = Lanes::chunkOfLane();
    const u32 lane = 4 * Lanes::rowOfLane() + chunk;
    // Half a chunk at a time. With many rows, the loads of more would not fit the registers.
#pragma unroll(Rows > 2 ? 1 : 4)
    for (u32 half = 0; half < 2 * Base::Steps; ++half) {
      const u32 step = half / 2;
      const u32 column =
          (index % Base::PerTile * Base::Steps + step) * StepColumns + 32 * chunk + half % 2 * 16;
      if (Width % StepColumns != 0 && column >= Width)
        continue; // Floats are not padded as far as slabs are.
      const uint4 words =
          *reinterpret_cast<const uint4 *>(slab + Base::layout().wordOffset(step, lane, 0) +
                                           half % 2 * Base::layout().wordOffset(0, 0, 4));
      const u32 first = index / Base::PerTile * roundUp(Width, FloatPitch) + column;
      float sums[Rows] = {};
#pragma unroll
      for (u32 j = 0; j < 4; ++j) {
        // The chunks' inputs lie in the same banks, so each chunk takes its words in another order.
        float values[4];
        Format::template values<ThreadLanes>(wordOf({words.x, words.y, words.z, words.w}, j, chunk),
                                             values);
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          const float4 x = *reinterpret_cast<const float4 *>(Input::floats(row, inputs) + first +
                                                             4 * (j ^ chunk));
          sums[row] = math::fma(values[1], x.y, math::fma(values[0], x.x, sums[row]));
          sums[row] = math::fma(values[3], x.w, math::fma(values[2], x.z, sums[row]));
        }
      }
      const float scale = typename Base::Chunk(slab, step, lane).scales().scale[0];
#pragma unroll
      for (int row = 0; row < Rows; ++row)
        totals[row] = math::fma(scale, sums[row], totals[row]);
    }
  }

  MLXCEL_INLINE void flush(float *partials) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      Lanes{{}, totals[row]}.flush(partials + row * TileRows);
      totals[row] = 0;
    }
  }

private:
  /// words[j ^ chunk], by selecting.
  static MLXCEL_INLINE u32 wordOf(const u32 (&words)[4], u32 j, u32 chunk) {
    const auto ofPair = [&](u32 word) { return chunk & 1 ? words[word ^ 1] : words[word]; };
    return chunk & 2 ? ofPair(j ^ 2) : ofPair(j);
  }
};

/// Float weights are row-major, so here a slab is 8 rows by `FloatPitch` columns, gathered by the
/// copy. Lane 4 * row + q takes every fourth 16-byte piece of its row.
template <typename Format, int Width, typename Input, int Rows>
struct FloatProduct {
  static constexpr int PieceValues = 16 / Format::Bytes, RowPieces = FloatPitch / PieceValues;
  static constexpr int PerTile = ceilDiv(Width, FloatPitch), Pieces = TileRows * RowPieces;
  static constexpr int Bytes = 16 * Pieces, SourceStride = 16 * 32 * PerTile;
  float totals[Rows][2] = {};

  static MLXCEL_INLINE const u8 *source(const u8 *weights, u32 slab, u32 piece) {
    const u64 row = u64(slab / PerTile) * TileRows + piece / RowPieces;
    return weights + 16 * ((row * PerTile + slab % PerTile) * RowPieces + piece % RowPieces);
  }
  static MLXCEL_INLINE u32 place(u32 piece) {
    return 16 * (piece % RowPieces / 4 * 32 + piece / RowPieces * 4 + piece % 4);
  }

  MLXCEL_INLINE void add(const u8 *slab, u8 *inputs, u32 index) {
#pragma unroll
    for (int step = 0; step < RowPieces / 4; ++step) {
      const uint4 piece = reinterpret_cast<const uint4 *>(slab)[32 * step + laneIndex()];
      const u32 words[4] = {piece.x, piece.y, piece.z, piece.w};
      const u32 column = index * FloatPitch + (4 * step + threadIdx.x % 4) * PieceValues;
#pragma unroll
      for (int row = 0; row < Rows; ++row)
#pragma unroll
        for (int i = 0; i < PieceValues; i += 4) {
          const float4 x =
              *reinterpret_cast<const float4 *>(Input::floats(row, inputs) + column + i);
          float *total = totals[row];
          total[0] = math::fma(floatAt<Format>(words, i), x.x, total[0]);
          total[1] = math::fma(floatAt<Format>(words, i + 1), x.y, total[1]);
          total[0] = math::fma(floatAt<Format>(words, i + 2), x.z, total[0]);
          total[1] = math::fma(floatAt<Format>(words, i + 3), x.w, total[1]);
        }
    }
  }

  MLXCEL_INLINE void flush(float *partials) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const float total = laneReduce<false, 4>(totals[row][0] + totals[row][1]);
      if (threadIdx.x % 4 == 0)
        partials[row * TileRows + laneIndex() / 4] = total;
      totals[row][0] = totals[row][1] = 0;
    }
  }
};

template <typename Format, int Width, typename Input, int Rows>
MLXCEL_INLINE auto makeProduct() {
  if constexpr (Format::IsFloat)
    return FloatProduct<Format, Width, Input, Rows>();
  else if constexpr (Format::MultipliesFloats)
    return ScaledFloatProduct<Format, Width, Input, Rows>();
  else if constexpr (Rows == 1)
    return OneRowProduct<Format, Width, Input>();
  else
    return ManyRowProduct<Format, Width, Input, Rows>();
}

} // namespace mlxcel::kernels
