// A tile of quantised weights times rows of activations: int8, or for FP8 floats.
#pragma once

#include "kernels/common/CpuLayouts.h"
#include "kernels/common/Formats.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

/// NaN and infinity reach the sums, and so the product.
MLXCEL_OUTLINED void quantise(const float *values, int chunks, InputChunk *results) {
  constexpr int Vectors = 32 / Lanes;
  constexpr float Rounder = 0x1.8p23F; // Adding it leaves the nearest integer in the low bits.
  for (InputChunk *chunk = results; chunk < results + chunks; ++chunk, values += 32) {
    Float magnitudes = magnitude(load(values));
    MLXCEL_UNROLL
    for (int v = 1; v < Vectors; ++v)
      magnitudes = larger(magnitudes, magnitude(load(values + v * Lanes)));
    const float largest = largestOf(magnitudes), inverse = largest > 1e-30F ? 127 / largest : 0;
    Float halves[2] = {};
    MLXCEL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Float shifted = load(values + v * Lanes) * inverse + Rounder;
      store(chunk->codes + v * Lanes / 4, lowBytes(Word(shifted)));
      halves[2 * v / Vectors] += shifted - Rounder;
    }
    chunk->scale = largest * (1.0F / 127);
    chunk->halfSums[0] = sumOf(halves[0]);
    chunk->halfSums[1] = sumOf(halves[1]);
    chunk->sum = chunk->halfSums[0] + chunk->halfSums[1];
  }
}

template <class Format>
constexpr TileLayout TileOf = {TileRows, Format::Words, Format::FieldBytes, Format::GroupFieldBytes,
                               Format::ChunksPerGroup};

/// Vector `v` of a tile's field.
template <int FieldBytes>
MLXCEL_INLINE Word loadField(const u8 *field, int v) {
  if constexpr (FieldBytes >= 4)
    return load<Word>(field + v * sizeof(Word));
  else if constexpr (FieldBytes == 2)
    return widen(load<Shorts>(field + v * sizeof(Shorts)));
  else if constexpr (FieldBytes == 1)
    return widen(load<Bytes>(field + v * sizeof(Bytes)));
  else
    return Word{};
}

/// One chunk of each of a vector of rows, in registers.
template <class Format, bool = Format::MultipliesFloats>
struct DecodedChunk {
  using Input = InputChunk;
  Word codes[8];
  format::Scales<Float> scales;

  MLXCEL_INLINE void decode(const u8 *group, int chunk, int v) {
    constexpr TileLayout Layout = TileOf<Format>;
    Word words[Format::Words];
    MLXCEL_UNROLL
    for (int word = 0; word < Format::Words; ++word)
      words[word] = loadField<4>(group + Layout.wordOffset(chunk, word), v);
    const Word field = loadField<Format::FieldBytes>(group + Layout.fieldOffset(chunk), v);
    Format::template codes<RowLanes>(words, field, codes);
    scales = Format::template scales<RowLanes>(
        words, field, loadField<Format::GroupFieldBytes>(group, v),
        loadField<Format::GroupFieldBytes / 8 * 4>(group + 4 * TileRows, v), chunk);

    if constexpr (Format::MaxCode > LargestCode) {
      MLXCEL_UNROLL
      for (Word &code : codes)
        code ^= 0x80808080;
      scales.bias[0] += scales.scale[0] * 128;
      scales.bias[1] += scales.scale[1] * 128;
    }
  }

  MLXCEL_INLINE Float multiplyAdd(const Input &input, Float sum) const {
    return fma(times(input), splat(input.scale), sum);
  }

  MLXCEL_INLINE float weight(int lane, int i) const {
    constexpr u32 Offset = Format::MaxCode > LargestCode ? 128 : 0;
    const u8 code = codes[i / 4][lane] >> i % 4 * 8 ^ Offset;
    return scales.scale[i / 16][lane] * float(code - int(Offset)) + scales.bias[i / 16][lane];
  }

private:
  /// Short of the input's scale.
  MLXCEL_INLINE Float times(const InputChunk &input) const {
    if constexpr (Format::HalfScales) {
      const Float low = toFloat(dotCodes<Format::MaxCode, 4>(codes, input.codes));
      const Float high = toFloat(dotCodes<Format::MaxCode, 4>(codes + 4, input.codes + 4));
      const Float offset =
          fma(scales.bias[0], splat(input.halfSums[0]), scales.bias[1] * input.halfSums[1]);
      return fma(scales.scale[1], high, fma(scales.scale[0], low, offset));
    } else {
      const Float dot = toFloat(dotCodes<Format::MaxCode, 8>(codes, input.codes));
      return fma(scales.scale[0], dot, scales.bias[0] * input.sum);
    }
  }
};

/// Its values would not fit the registers, so they are made where they are used. With several
/// inputs the compiler makes them once, ahead of the loop.
template <class Format>
struct DecodedChunk<Format, true> {
  using Input = float[32];
  Word words[8];
  Float scale;

  MLXCEL_INLINE void decode(const u8 *group, int chunk, int v) {
    MLXCEL_UNROLL
    for (int word = 0; word < 8; ++word)
      words[word] = loadField<4>(group + TileOf<Format>.wordOffset(chunk, word), v);
    const Word groupField = loadField<Format::GroupFieldBytes>(group, v);
    scale = Format::template scales<RowLanes>(words, Word{}, groupField, Word{}, chunk).scale[0];
  }

  MLXCEL_INLINE Float multiplyAdd(const Input &input, Float sum) const {
    Float chains[2] = {};
    MLXCEL_UNROLL
    for (int word = 0; word < 8; ++word) {
      Float values[4];
      Format::template values<RowLanes>(words[word], values);
      MLXCEL_UNROLL
      for (int i = 0; i < 4; ++i)
        chains[i % 2] = fma(values[i], splat(input[4 * word + i]), chains[i % 2]);
    }
    return fma(chains[0] + chains[1], scale, sum);
  }

  MLXCEL_INLINE float weight(int lane, int i) const {
    float values[4];
    Format::template values<format::ScalarLanes>(words[i / 4][lane], values);
    return scale[lane] * values[i % 4];
  }
};

template <class Format>
MLXCEL_INLINE void readTiledRow(const u8 *tiles, int columns, int row, float *values) {
  constexpr TileLayout Layout = TileOf<Format>;
  const u8 *tile = tiles + row / TileRows * Layout.tileBytes(columns);
  const int lane = row % Lanes;
  for (int chunk = 0; chunk < columns / 32; ++chunk, values += 32) {
    DecodedChunk<Format> weights;
    weights.decode(tile + chunk / Layout.chunksPerGroup * Layout.groupBytes(),
                   chunk % Layout.chunksPerGroup, row % TileRows / Lanes);
    MLXCEL_ROLLED
    for (int i = 0; i < 32; ++i)
      values[i] = weights.weight(lane, i);
  }
}

/// Brings `Bytes` into the second-level cache from `Distance` ahead, and on into the first from
/// nearer. On Zen 4, Q6_K stalls if its lines go from memory straight to the first.
template <int Bytes, int Distance>
MLXCEL_INLINE void fetchAhead(const u8 *from) {
  MLXCEL_UNROLL
  for (int line = 0; line < Bytes; line += CacheLine) {
    const u8 *at = from + line;
    if constexpr (Distance < FarPrefetch) {
      __builtin_prefetch(at + Distance, 0, 2);
      __builtin_prefetch(at + Distance / 8);
    } else {
      // This window's lines, in their order, stand for the next one's with its pages taking turns.
      constexpr u64 PageBytes = 4096, Pages = Distance / PageBytes;
      const u64 own = reinterpret_cast<u64>(at) % Distance, index = own / CacheLine;
      __builtin_prefetch(
          at - own + Distance + index % Pages * PageBytes + index / Pages * CacheLine, 0, 2);
      __builtin_prefetch(at + UsualPrefetch / 8);
    }
  }
}

/// Compiled for a row that is `Alone`, it keeps the sums and a group's factors in registers.
template <class Format, int Prefetch, bool Alone>
MLXCEL_OUTLINED void multiplyChunks(const u8 *tile, int chunks, const u8 *const *inputs, int rows,
                                    TileSums *__restrict sums) {
  using Input = typename DecodedChunk<Format>::Input;
  constexpr int GroupBytes = TileOf<Format>.groupBytes();
  constexpr int ChunkBytes = piecesOf(GroupBytes, Format::ChunksPerGroup);
  const int count = Alone ? 1 : rows;
  for (int r = 0; r < count; ++r)
    sums[r] = {};
  for (int first = 0; first < chunks; first += Format::ChunksPerGroup, tile += GroupBytes) {
    MLXCEL_ROLLED
    for (int chunk = 0; chunk < Format::ChunksPerGroup; ++chunk) {
      fetchAhead<ChunkBytes, Prefetch>(tile + chunk * ChunkBytes);
      DecodedChunk<Format> weights[TileVectors];
      MLXCEL_UNROLL
      for (int v = 0; v < TileVectors; ++v)
        weights[v].decode(tile, chunk, v);
      int r = 0;
      do {
        const Input &input = reinterpret_cast<const Input *>(inputs[r])[first + chunk];
        MLXCEL_UNROLL
        for (int v = 0; v < TileVectors; ++v)
          sums[r].vectors[v] = weights[v].multiplyAdd(input, sums[r].vectors[v]);
      } while (++r < count);
    }
  }
}

/// `sums[r]` gets the tile times `inputs[r]`. One loop serves any number of rows, decodes each
/// weight once, and gives a row the same bits in any company.
template <class Format, int Prefetch>
MLXCEL_INLINE void multiplyQuantised(const u8 *tile, int chunks, const u8 *const *inputs, int count,
                                     TileSums *sums) {
  if (count == 1)
    multiplyChunks<Format, Prefetch, true>(tile, chunks, inputs, count, sums);
  else
    multiplyChunks<Format, Prefetch, false>(tile, chunks, inputs, count, sums);
}

} // namespace mlxcel::kernels::cpu
