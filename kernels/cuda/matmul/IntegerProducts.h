// Quantised weights times int8 inputs. Products.h says what a product offers.
//
// Whatever the row count, a result has four running sums, one for each chunk of a step, and they
// end as (s0 + s1) + (s2 + s3). The integer sums are exact, so `dp4a` for a few rows and `mma` for
// many give the same bits.
#pragma once

#include "kernels/cuda/matmul/SharedSlabs.h"

namespace mlxcel::kernels::matmul {

/// An integer sum that starts from these bits reads as the float `Offset` plus the sum. That saves
/// a conversion for each result of each chunk.
constexpr int OffsetBits = 0x4B400000;
constexpr float Offset = 0x1.8p23F;

/// A run is the weights that share a scale: a chunk, or half of one.
template <typename Format, int Width>
struct Runs {
  static constexpr int PerChunk = Format::HalfScales ? 2 : 1;
  using Scales = decltype(typename Slabs<Format, Width>::Chunk(nullptr, 0, 0).scales());
  /// Then sums are of the codes less `Scales::Zero`, and need no bias.
  static constexpr bool Centred = requires { Scales::Zero; };

  /// Two bits short of a float32, so that its product with `Offset` is exact.
  static MLXCEL_INLINE float scale(const Scales &scales, int run) {
    const float whole = scales.scale[run];
    return Format::LongScales ? math::asFloat(math::asBits(whole) & ~3U) : whole;
  }

  /// The sum of the run's inputs, from a chunk's notes as Input.h writes them.
  static MLXCEL_INLINE float inputSum(const float *notes, int run) {
    return notes[Format::HalfScales ? 2 + run : 1];
  }

  static MLXCEL_INLINE float add(float total, float offsetSum, float scale, float bias,
                                 const float *notes, int run) {
    float product = math::fma(offsetSum, scale, scale * -Offset);
    if constexpr (!Centred)
      product = math::fma(bias, inputSum(notes, run), product);
    return math::fma(notes[0], product, total);
  }
};

/// One tile by a few rows. Each lane has a chunk of its own.
template <typename Format, int Width, typename Input, int Rows, int Pitch>
class DotProduct {
  using Run = Runs<Format, Width>;

public:
  using Slab = PlainSlab<Format, Width>;
  static MLXCEL_INLINE u32 rowOfLane() { return 0; }
  static MLXCEL_INLINE u32 columnOfLane() { return threadIdx.x / 8 % 4 * 2 + threadIdx.x % 2; }

  MLXCEL_INLINE void add(const u8 *slab, const u8 *inputs, const float *notes) {
#pragma unroll(Rows > 2 ? 1 : 2)
    for (int step = 0; step < Slab::Steps; ++step) {
      const typename Slab::Chunk weights(slab, step, 4 * columnOfLane() + chunkOfLane());
      const u32 chunk = 4 * step + chunkOfLane();
      const auto scales = weights.scales();
      u32 codes[8];
      weights.codes(codes);
#pragma unroll
      for (int row = 0; row < Rows; ++row)
        addChunk(
            totals[row], codes, scales, inputs + row * Pitch + 32 * chunk,
            loadVector<Input::NoteFloats>(notes + row * Pitch / 4 + chunk * Input::NoteFloats).at);
    }
  }

  template <typename Body>
  MLXCEL_INLINE void take(Body &&body) {
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      float &total = totals[row];
      total += __shfl_xor_sync(AllLanes, total, 2);
      total += __shfl_xor_sync(AllLanes, total, 4);
      if (chunkOfLane() == 0)
        body(row, 0, total);
      total = 0;
    }
  }

private:
  // Neighbouring lanes take the same chunk of two rows, which halves the cost of reading the input.
  static MLXCEL_INLINE u32 chunkOfLane() { return threadIdx.x / 2 % 4; }

  static MLXCEL_INLINE void addChunk(float &total, const u32 (&codes)[8],
                                     const typename Run::Scales &scales, const u8 *inputs,
                                     const float *notes) {
    int sum = OffsetBits;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 x = reinterpret_cast<const uint4 *>(inputs)[half];
      const u32 *w = codes + 4 * half;
      sum = dot4(w[3], x.w, dot4(w[2], x.z, dot4(w[1], x.y, dot4(w[0], x.x, sum))));
      if (half == 0 && Run::PerChunk == 1)
        continue;
      const int run = half % Run::PerChunk;
      float offsetSum = math::asFloat(sum);
      if constexpr (Run::Centred) // Exact, as all three are whole numbers below 2^24.
        offsetSum = math::fma(float(-scales.Zero), Run::inputSum(notes, run), offsetSum);
      total = Run::add(total, offsetSum, Run::scale(scales, run), scales.bias[run], notes, run);
      sum = OffsetBits;
    }
  }

  float totals[Rows] = {};
};

/// Each two tiles are the 16 rows of an `mma`, and each octet of input rows its 8 columns.
template <typename Format, int Width, typename Input, int Tiles, int Octets, int Pitch>
class IntegerProduct {
  using Run = Runs<Format, Width>;
  static constexpr int NoteFloats = Input::NoteFloats;

public:
  using Slab = QuadSlab<Format, Width>;
  static MLXCEL_INLINE u32 rowOfLane() { return threadIdx.x % 4 * 2; }
  static MLXCEL_INLINE u32 columnOfLane() { return threadIdx.x / 4 % 8; }

  MLXCEL_INLINE void add(const u8 *slabs, const u8 *inputs, const float *notes) {
    inputs += laneIndex() % 8 * Pitch + laneIndex() / 8 * 16;
    notes += rowOfLane() * (Pitch / 4);
    // With many sums, two steps at once would spill registers.
#pragma unroll(Tiles *Octets > 2 ? 1 : 2)
    for (int step = 0; step < Slab::Steps; ++step) {
      Tile tiles[Tiles];
#pragma unroll
      for (int t = 0; t < Tiles; ++t)
        tiles[t].load(slabs + t * Slab::Bytes, step);
#pragma unroll
      for (int chunk = 0; chunk < 4; chunk += 2) {
        addTwoChunks(tiles, chunk, inputs + 32 * (4 * step + chunk),
                     notes + NoteFloats * (4 * step + chunk));
        // Else ptxas starts the next loads so early that it spills.
        if constexpr (Tiles * Octets >= 8)
          __syncwarp();
      }
    }
  }

  template <typename Body>
  MLXCEL_INLINE void take(Body &&body) {
#pragma unroll
    for (int row = 0; row < 2 * Octets; ++row)
#pragma unroll
      for (int t = 0; t < Tiles; ++t) {
        float (&sums)[4] = running[row][t];
        body(row / 2 * 8 + row % 2, t * TileRows, (sums[0] + sums[1]) + (sums[2] + sums[3]));
        sums[0] = sums[1] = sums[2] = sums[3] = 0;
      }
  }

private:
  /// One step of one tile. A lane decodes the scales of one chunk, and its quad shares them.
  struct Tile {
    u32 codes[2][4];
    typename Run::Scales scales;

    MLXCEL_INLINE void load(const u8 *slab, int step) {
      scales = typename Slab::Chunk(slab, step, laneIndex()).scales();
      if constexpr (Run::Centred)
        Slab::template loadCodes<Run::Scales::Zero>(slab, step, codes);
      else
        Slab::template loadCodes<0>(slab, step, codes);
    }
  };

  /// Two, as one load then has an octet's codes.
  MLXCEL_INLINE void addTwoChunks(const Tile (&tiles)[Tiles], int first, const u8 *inputs,
                                  const float *notes) {
    float scales[2][Run::PerChunk][Tiles], biases[2][Run::PerChunk][Tiles] = {};
    eachRun([&](int c, int run, int t) {
      scales[c][run][t] = __shfl_sync(AllLanes, Run::scale(tiles[t].scales, run), first + c, 4);
      if constexpr (!Run::Centred)
        biases[c][run][t] = __shfl_sync(AllLanes, tiles[t].scales.bias[run], first + c, 4);
    });

#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      u32 x[4];
      loadMatrices(x, inputs + 8 * octet * Pitch);
      const Vector<float, 2 * NoteFloats> rows[2] = {notesOf(notes, 8 * octet),
                                                     notesOf(notes, 8 * octet + 1)};
      eachRun<2>([&](int c, int run, int t) {
        const auto codes = [&](int next, int half) {
          return tiles[t + next].codes[half][first + c];
        };
        int sums[4];
        if constexpr (Run::PerChunk == 1)
          mmaBytes<Run::Centred>(sums, {codes(0, 0), codes(1, 0), codes(0, 1), codes(1, 1)},
                                 x[2 * c], x[2 * c + 1], OffsetBits);
        else
          mmaBytes<Run::Centred>(sums, codes(0, run), codes(1, run), x[2 * c + run], OffsetBits);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float &total = running[2 * octet + i % 2][t + i / 2][first + c];
          total = Run::add(total, math::asFloat(sums[i]), scales[c][run][t + i / 2],
                           biases[c][run][t + i / 2], rows[i % 2].at + c * NoteFloats, run);
        }
      });
    }
  }

  /// Calls `body(chunk, run, tile)` for two chunks, and every `Stride`th tile.
  template <int Stride = 1, typename Body>
  static MLXCEL_INLINE void eachRun(Body &&body) {
#pragma unroll
    for (int i = 0; i < 2 * Run::PerChunk; ++i)
#pragma unroll
      for (int t = 0; t < Tiles; t += Stride)
        body(i / Run::PerChunk, i % Run::PerChunk, t);
  }

  /// Of two chunks.
  static MLXCEL_INLINE Vector<float, 2 * NoteFloats> notesOf(const float *notes, int row) {
    Vector<float, 2 * NoteFloats> both;
#pragma unroll
    for (int i = 0; i < 2 * NoteFloats; ++i)
      both.at[i] = loadVector<4>(notes + row * (Pitch / 4) + i / 4 * 4).at[i % 4];
    return both;
  }

  float running[2 * Octets][Tiles][4] = {};
};

} // namespace mlxcel::kernels::matmul
