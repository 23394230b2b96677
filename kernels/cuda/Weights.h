// Reads weights where kernels/common/Slabs.h puts them, in shared or in global memory.
#pragma once

#include "kernels/common/Formats.h"
#include "kernels/common/Math.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

struct ThreadLanes : format::ScalarLanes {
  static MLXCEL_INLINE float half(u32 bits) { return halfToFloat(bits); }

  /// `lookup16` of each byte's low nibble, and of its high one. One instruction looks up four
  /// adjacent nibbles, so those are sorted out afterwards.
  static MLXCEL_INLINE void lookupNibbles(format::Codebook table, u32 word, u32 &low, u32 &high) {
    const u32(&entries)[4] = table.words;
    const bool hasTopBits = (entries[0] | entries[1] | entries[2] | entries[3]) & 0x80808080;
    const u32 within = word & 0x77777777, sides = 0x32103210 | (word >> 1 & 0x44444444);
    u32 found[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto pick = [&](u32 first, u32 second, u32 selectors) {
        return pickBytes(first, second, selectors >> 16 * half);
      };
      // Without top bits, each half of the table gives zero for the other's indices.
      found[half] = hasTopBits ? pick(pick(entries[0], entries[1], within),
                                      pick(entries[2], entries[3], within), sides)
                               : pick(entries[0], entries[1], word) |
                                     pick(entries[2], entries[3], word ^ 0x88888888);
    }
    low = __byte_perm(found[0], found[1], 0x6420);
    high = __byte_perm(found[0], found[1], 0x7531);
  }
};

/// A matrix of `Columns` columns in a quantised format.
template <typename Format, int Columns>
struct Slabs {
  static MLXCEL_CONSTEXPR SlabLayout layout() {
    return {Format::Words, Format::FieldBytes, Format::GroupFieldBytes, Format::ChunksPerGroup,
            Columns};
  }
  static constexpr int Steps = layout().stepsPerSlab(), PerTile = layout().slabsPerTile(),
                       Bytes = layout().slabBytes();

  /// One chunk's bits. Loads that nothing then uses cost nothing.
  struct Chunk {
    u32 words[Format::Words];
    u32 field = 0, groupLow = 0, groupHigh = 0;
    u32 inGroup;

    MLXCEL_INLINE Chunk() {}

    /// `lane` is 4 * row + chunk, within step `step` of the slab.
    MLXCEL_INLINE Chunk(const u8 *slab, int step, u32 lane)
        : inGroup((4 * step + lane % 4) % Format::ChunksPerGroup) {
      constexpr SlabLayout Layout = layout();
#pragma unroll
      for (int word = 0; word < Format::Words; ++word) {
        const u8 *piece =
            slab + Layout.wordOffset(step, 0, word) + 4 * Layout.pieceWords(word) * lane;
        if (Layout.pieceWords(word) == 1)
          words[word] = *reinterpret_cast<const u32 *>(piece);
        else if (word % Layout.pieceWords(word) == 0 && Layout.pieceWords(word) == 2)
          take(word, *reinterpret_cast<const uint2 *>(piece));
        else if (word % Layout.pieceWords(word) == 0)
          take(word, *reinterpret_cast<const uint4 *>(piece));
      }
      const u8 *own = slab + Layout.fieldOffset(step, lane);
      if constexpr (Format::FieldBytes == 1)
        field = *own;
      if constexpr (Format::FieldBytes == 2)
        field = *reinterpret_cast<const u16 *>(own);
      const u8 *group = slab + Layout.groupFieldOffset(step, lane);
      if constexpr (Format::GroupFieldBytes == 2)
        groupLow = *reinterpret_cast<const u16 *>(group);
      if constexpr (Format::GroupFieldBytes == 4)
        groupLow = *reinterpret_cast<const u32 *>(group);
      if constexpr (Format::GroupFieldBytes == 8) {
        const uint2 both = *reinterpret_cast<const uint2 *>(group);
        groupLow = both.x;
        groupHigh = both.y;
      }
    }

    /// codes[j] holds weights 4j to 4j + 3 as unsigned bytes.
    MLXCEL_INLINE void codes(u32 (&codes)[8]) const {
      Format::template codes<ThreadLanes>(words, field, codes);
    }

    MLXCEL_INLINE auto scales() const {
      return Format::template scales<ThreadLanes>(words, field, groupLow, groupHigh, inGroup);
    }

  private:
    MLXCEL_INLINE void take(int word, uint2 piece) {
      words[word] = piece.x;
      words[word + 1] = piece.y;
    }
    MLXCEL_INLINE void take(int word, uint4 piece) {
      take(word, uint2{piece.x, piece.y});
      take(word + 2, uint2{piece.z, piece.w});
    }
  };

  /// Chunk `chunk` of row `row`. With experts, rows count on through each one's padding.
  static MLXCEL_INLINE Chunk chunk(const u8 *matrix, u32 row, u32 chunk) {
    const u64 slab = u64(row / TileRows) * PerTile + chunk / (4 * Steps);
    return Chunk(matrix + slab * Bytes, chunk / 4 % Steps, row % TileRows * 4 + chunk % 4);
  }
};

/// Value `index` of a float format's words.
template <typename Format>
MLXCEL_INLINE float floatAt(const u32 *words, int index) {
  if constexpr (Format::Bytes == 4)
    return math::asFloat(words[index]);
  else
    return Format::template decode<ThreadLanes>(words[index / 2] >> 16 * (index % 2));
}

/// Indexing would move the words from registers to memory.
MLXCEL_INLINE u32 pickWord(const u32 (&words)[8], u32 index) {
  u32 word = 0;
#pragma unroll
  for (int j = 0; j < 8; ++j)
    word = index == u32(j) ? words[j] : word;
  return word;
}

/// Four weights of a row, from a column that 4 divides. Padding reads as finite values.
template <typename Format, int Columns>
MLXCEL_INLINE void loadWeights(const u8 *matrix, u32 row, u32 column, float (&values)[4]) {
  if constexpr (Format::IsFloat) {
    const u64 first = u64(row) * roundUp(Columns, FloatPitch) + column;
    const auto *words = reinterpret_cast<const u32 *>(matrix + first * Format::Bytes);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      values[i] = floatAt<Format>(words, i);
  } else if constexpr (Format::MultipliesFloats) {
    const auto chunk = Slabs<Format, Columns>::chunk(matrix, row, column / 32);
    Format::template values<ThreadLanes>(pickWord(chunk.words, column / 4 % 8), values);
#pragma unroll
    for (float &value : values)
      value *= chunk.scales().scale[0];
  } else {
    const auto chunk = Slabs<Format, Columns>::chunk(matrix, row, column / 32);
    u32 codes[8];
    chunk.codes(codes);
    const u32 four = pickWord(codes, column / 4 % 8);
    const format::Scales<float> map = chunk.scales();
    const bool high = column % 32 >= 16;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      values[i] = math::fma(high ? map.scale[1] : map.scale[0], float(four >> 8 * i & 0xFF),
                            high ? map.bias[1] : map.bias[0]);
  }
}

} // namespace mlxcel::kernels
