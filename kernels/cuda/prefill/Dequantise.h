// A matrix's weights as bfloat16, for the tensor cores.
#pragma once

#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/Vector.h"
#include "kernels/cuda/Weights.h"

namespace mlxcel::kernels::prefill {

/// This lane's 32 weights of one step of a tile: chunk lane % 4 of row lane / 4. Loading and
/// decoding are apart, so that the next loads can be in flight meanwhile.
template <typename Term, bool IsFloat = Term::Format::IsFloat>
class WeightChunk {
  using Matrix = Slabs<typename Term::Format, Term::Columns>;

public:
  MLXCEL_INLINE WeightChunk() {}
  MLXCEL_INLINE WeightChunk(const Arguments &args, int expert, int tile, int step)
      : chunk(Matrix::chunk(operand<u8>(args, Term::WeightOperand),
                            (expert * ceilDiv(Term::Rows, TileRows) + tile) * TileRows +
                                laneIndex() / 4,
                            4 * step + laneIndex() % 4)) {}

  MLXCEL_INLINE void decode(u32 (&pairs)[16]) const {
    if constexpr (Term::Format::MultipliesFloats)
      decodeValues(pairs);
    else
      decodeCodes(pairs);
  }

private:
  MLXCEL_INLINE void decodeValues(u32 (&pairs)[16]) const {
    const float scale = chunk.scales().scale[0];
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      float values[4];
      Term::Format::template values<ThreadLanes>(chunk.words[word], values);
      pairs[2 * word] = packBFloats(scale * values[0], scale * values[1]);
      pairs[2 * word + 1] = packBFloats(scale * values[2], scale * values[3]);
    }
  }

  MLXCEL_INLINE void decodeCodes(u32 (&pairs)[16]) const {
    // Integer conversion is slow. A code set into the mantissa of `Base` reads as `Base` + code.
    constexpr bool Small = Term::Format::MaxCode < 128;
    constexpr float Base = Small ? 128 : 32768;
    u32 codes[8];
    chunk.codes(codes);
    const format::Scales<float> map = chunk.scales();
    const auto weight = [&](int i) {
      const u32 bits = Small ? __byte_perm(codes[i / 4], 0x43000000, 0x7044 | i % 4 << 8)
                             : __byte_perm(codes[i / 4], 0x47000000, 0x7404 | i % 4 << 4);
      const float scale = map.scale[i / 16];
      return math::fma(scale, math::asFloat(bits), math::fma(scale, -Base, map.bias[i / 16]));
    };
#pragma unroll
    for (int i = 0; i < 16; ++i)
      pairs[i] = packBFloats(weight(2 * i), weight(2 * i + 1));
  }

  typename Matrix::Chunk chunk;
};

template <typename Term>
class WeightChunk<Term, true> {
  using Format = typename Term::Format;
  static constexpr int Pitch = roundUp(Term::Columns, FloatPitch), Pieces = 2 * Format::Bytes;

public:
  MLXCEL_INLINE WeightChunk() {}
  MLXCEL_INLINE WeightChunk(const Arguments &args, int expert, int tile, int step) {
    const u64 row = (expert * ceilDiv(Term::Rows, TileRows) + tile) * TileRows + laneIndex() / 4;
    const int column = step * StepColumns + laneIndex() % 4 * 32;
    const u32 *from =
        operand<u32>(args, Term::WeightOperand) + (row * Pitch + column) * Format::Bytes / 4;
#pragma unroll
    for (int piece = 0; piece < Pieces; ++piece)
      pieces[piece] = column < Pitch ? loadVector<4>(from + 4 * piece) : Vector<u32, 4>{};
  }

  MLXCEL_INLINE void decode(u32 (&pairs)[16]) const {
    constexpr int PerPiece = 16 / Format::Bytes;
    const auto weight = [&](int i) {
      return floatAt<Format>(pieces[i / PerPiece].at, i % PerPiece);
    };
#pragma unroll
    for (int i = 0; i < 16; ++i)
      pairs[i] = packBFloats(weight(2 * i), weight(2 * i + 1));
  }

private:
  Vector<u32, 4> pieces[Pieces];
};

/// A job: `Tiles` tiles from `FirstTile` on go to the scratch, row-major and padded to whole steps.
/// A warp takes one step.
template <typename Term, int FirstTile, int Tiles, u64 Offset>
MLXCEL_INLINE void dequantise(const Arguments &args, int block) {
  constexpr u32 Steps = ceilDiv(Term::Columns, StepColumns);
  const u32 index = block * JobWarps + warpIndex(), lane = laneIndex();
  if (index >= Tiles * Steps)
    return;
  u32 pairs[16];
  WeightChunk<Term>(args, 0, FirstTile + index / Steps, index % Steps).decode(pairs);

  // Adjacent lanes trade every other piece, so that each store fills whole 32-byte sectors.
  const bool odd = lane % 2;
  u32 *to = scratchAt<u32>(args, Offset) +
            (u64(index / Steps * TileRows + lane / 4) * Steps + index % Steps) * (StepColumns / 2) +
            (lane & 2) * 16 + odd * 4;
#pragma unroll
  for (int half = 0; half < 16; half += 8) {
    Vector<u32, 4> ofEven, ofOdd;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 first = pairs[half + i], second = pairs[half + 4 + i];
      const u32 traded = __shfl_xor_sync(AllLanes, odd ? first : second, 1);
      ofEven.at[i] = odd ? traded : first;
      ofOdd.at[i] = odd ? second : traded;
    }
    storeVector(to + half, ofEven);
    storeVector(to + 16 + half, ofOdd);
  }
}

} // namespace mlxcel::kernels::prefill
