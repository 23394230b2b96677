// Decoders of the weight formats, shared by every target. runtime/checkpoint/Chunks.cpp packs what
// they read: chunks of 32 weights, each some words of codes and a field, with a group field for
// every `ChunksPerGroup` chunks.
//
//   codes<L>(words, field, codes)    32 unsigned bytes up to `MaxCode`; codes[j] holds weights
//                                    4j to 4j + 3, low byte first
//   scales<L>(words, field, groupLow, groupHigh, chunkInGroup)
//                                    weight = scale * code + bias
//
// FP8's values are too far apart for bytes, so in place of `codes` it has
//
//   values<L>(word, values)          a word's four weights, short of their scale
//
// `field` is zero-extended. `groupLow` and `groupHigh` are the halves of the group field. `L` is
// described in Lanes.h.
#pragma once

#include "kernels/common/Grids.h"
#include "kernels/common/Lanes.h"
#include "kernels/common/TernaryGrid.h"

// Unrolled, a chunk's shifts are constants and its words stay in registers.
#ifdef __CUDACC__
#define MLXCEL_UNROLL_CHUNK _Pragma("unroll")
#else
#define MLXCEL_UNROLL_CHUNK _Pragma("GCC unroll 8")
#endif

namespace mlxcel::kernels::format {

template <class L>
using Word = typename L::Word;
template <class L>
using Float = typename L::Float;

struct F32 {
  static constexpr bool IsFloat = true, MultipliesFloats = true, IsBFloat = false;
  static constexpr int Bytes = 4;

  template <class L>
  static MLXCEL_INLINE Float<L> decode(Word<L> bits) {
    return L::asFloat(bits);
  }
};

struct F16 {
  static constexpr bool IsFloat = true, MultipliesFloats = true, IsBFloat = false;
  static constexpr int Bytes = 2;

  template <class L>
  static MLXCEL_INLINE Float<L> decode(Word<L> bits) {
    return L::half(bits);
  }
};

struct BF16 {
  static constexpr bool IsFloat = true, MultipliesFloats = true, IsBFloat = true;
  static constexpr int Bytes = 2;

  template <class L>
  static MLXCEL_INLINE Float<L> decode(Word<L> bits) {
    return L::asFloat(bits << 16);
  }
};

/// Entry 0 is for weights 0 to 15 and entry 1 for the rest. They are equal unless `HalfScales`.
template <class Float>
struct Scales {
  Float scale[2];
  Float bias[2];
};

template <class Float>
MLXCEL_INLINE Scales<Float> affine(Float scale, Float bias) {
  return {{scale, scale}, {bias, bias}};
}

/// Scales under which one code is always a weight of zero, so that a product can do without biases.
template <int Code, class Float>
struct CentredScales : Scales<Float> {
  static constexpr int Zero = Code;
};

template <int Zero, class Float>
MLXCEL_INLINE CentredScales<Zero, Float> centred(Float first, Float second) {
  return {{{first, second}, {first * float{-Zero}, second * float{-Zero}}}};
}

template <int Zero, class Float>
MLXCEL_INLINE CentredScales<Zero, Float> centred(Float scale) {
  return centred<Zero>(scale, scale);
}

template <int WordCount, int FieldSize, int GroupFieldSize, int GroupChunks>
struct Layout {
  static constexpr bool IsFloat = false, MultipliesFloats = false;
  static constexpr bool HalfScales = false;
  static constexpr bool LongScales = false; // Whether a scale may use all the bits of a float32.
  static constexpr int Words = WordCount;
  static constexpr int FieldBytes = FieldSize;
  static constexpr int GroupFieldBytes = GroupFieldSize;
  static constexpr int ChunksPerGroup = GroupChunks;
};

/// Codes split into planes of 4, 2 and 1 bits, low bits first. A plane's byte b belongs to weights
/// 4j + b, so one shift and one mask take four weights' bits out of it. The bits of j and j + 4 lie
/// a nibble apart.
template <int Bits, int FieldSize, int GroupFieldSize, int GroupChunks>
struct Planes : Layout<Bits, FieldSize, GroupFieldSize, GroupChunks> {
  static constexpr bool InPlanes = true;
  static constexpr int MaxCode = (1 << Bits) - 1;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[Bits], Word<L>, Word<L> (&codes)[8]) {
    // A plane starts at the word whose index is the position of its bits in the code.
    constexpr int Pairs = Bits & 4, Singles = Bits & 6;
    // Codes that fit a nibble are put together two at a time.
    constexpr bool InNibbles = Bits == 3;
    constexpr u32 Ones = InNibbles ? 0x11111111 : 0x01010101;
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j) {
      const int first = j % 4, nibble = j / 4 * 4, from = InNibbles ? 0 : nibble;
      Word<L> code{};
      if constexpr (Bits == 8)
        code = words[j];
      if constexpr ((Bits & 4) != 0)
        code = move(words[first], from, 0, 15 * Ones);
      if constexpr ((Bits & 2) != 0)
        code |= move(words[Pairs + first / 2], from + first % 2 * 2, Pairs, 3 * Ones);
      if constexpr ((Bits & 1) != 0)
        code |= move(words[Singles], from + first, Singles, Ones);
      codes[j] = InNibbles ? code >> nibble & 0x0f0f0f0f : code;
    }
  }

private:
  template <class Word>
  static MLXCEL_INLINE Word move(Word plane, int from, int to, u32 mask) {
    return (from >= to ? plane >> (from - to) : plane << (to - from)) & (mask << to);
  }
};

// clang-format off
#define MLXCEL_SCALES                                                                              \
  template <class L, int Count>                                                                    \
  static MLXCEL_INLINE auto scales(                                                                \
      [[maybe_unused]] const Word<L> (&words)[Count], [[maybe_unused]] Word<L> field,              \
      [[maybe_unused]] Word<L> groupLow, [[maybe_unused]] Word<L> groupHigh,                       \
      [[maybe_unused]] unsigned chunkInGroup)
// clang-format on

/// Planes whose group field is `Numbers` of a float type.
template <int Bits, int Group, class ScaleType, int Numbers>
struct Grouped : Planes<Bits, 0, Numbers * ScaleType::Bytes, Group / 32> {
  static constexpr bool LongScales = ScaleType::Bytes == 4;
};

/// MLX's formats. The group field is the scale, then the bias.
template <int Bits, int Group, class ScaleType>
struct Affine : Grouped<Bits, Group, ScaleType, 2> {
  MLXCEL_SCALES {
    const Word<L> bias = ScaleType::Bytes == 4 ? groupHigh : groupLow >> 16;
    return affine(ScaleType::template decode<L>(groupLow), ScaleType::template decode<L>(bias));
  }
};

/// The group field is the scale.
template <int Bits, int Group, class ScaleType>
struct ScaledInt : Grouped<Bits, Group, ScaleType, 1> {
  MLXCEL_SCALES { return centred<1 << (Bits - 1)>(ScaleType::template decode<L>(groupLow)); }
};

/// The group field is the scale, then the code of zero.
template <int Bits, int Group, class ScaleType>
struct ZeroPoint : Grouped<Bits, Group, ScaleType, 2> {
  MLXCEL_SCALES {
    const Float<L> scale = ScaleType::template decode<L>(groupLow);
    return affine(scale, -scale * L::toFloat(ScaleType::Bytes == 4 ? groupHigh : groupLow >> 16));
  }
};

/// The field is the scale.
template <int Bits>
struct Symmetric : Planes<Bits, 2, 0, 1> {
  MLXCEL_SCALES { return centred<1 << (Bits - 1)>(L::half(field)); }
};

// NOLINTBEGIN(readability-identifier-naming): the formats' own names
struct Q4_0 : Symmetric<4> {};
struct Q5_0 : Symmetric<5> {};
struct Q8_0 : Symmetric<8> {};
struct Q4_1 : Affine<4, 32, F16> {};
struct Q5_1 : Affine<5, 32, F16> {};
// NOLINTEND(readability-identifier-naming)

/// Each byte of the field is a half's 4-bit scale and minimum. The group field has their factors.
struct Q2K : Planes<2, 2, 4, 8> {
  static constexpr bool HalfScales = true;

  MLXCEL_SCALES {
    const Float<L> scale = L::half(groupLow), bias = -L::half(groupLow >> 16);
    return Scales<Float<L>>{{scale * L::toFloat(field & 15), scale * L::toFloat(field >> 8 & 15)},
                            {bias * L::toFloat(field >> 4 & 15), bias * L::toFloat(field >> 12)}};
  }
};

/// The field is a 6-bit number and the low 2 bits of a second, whose rest is a nibble of
/// `groupHigh`.
template <class Word>
MLXCEL_INLINE Word secondSixBits(Word field, Word groupHigh, unsigned chunkInGroup) {
  return field >> 6 | (groupHigh >> 4 * chunkInGroup & 15) << 2;
}

/// The two 6-bit numbers are the halves' scales plus 32.
struct Q3K : Planes<3, 1, 8, 8> {
  static constexpr bool HalfScales = true;

  MLXCEL_SCALES {
    const Float<L> factor = L::half(groupLow);
    const Word<L> second = secondSixBits(field, groupHigh, chunkInGroup);
    return centred<4>(factor * (L::toFloat(field & 63) - 32.0f),
                      factor * (L::toFloat(second) - 32.0f));
  }
};

/// The two 6-bit numbers are a scale and a minimum. `groupLow` has their factors.
template <int Bits>
struct ScaledMinimum : Planes<Bits, 1, 8, 8> {
  MLXCEL_SCALES {
    const Word<L> minimum = secondSixBits(field, groupHigh, chunkInGroup);
    return affine(L::half(groupLow) * L::toFloat(field & 63),
                  -L::half(groupLow >> 16) * L::toFloat(minimum));
  }
};

struct Q4K : ScaledMinimum<4> {};
struct Q5K : ScaledMinimum<5> {};

/// Each byte of the field is a half's scale plus 128.
struct Q6K : Planes<6, 2, 2, 8> {
  static constexpr bool HalfScales = true;

  MLXCEL_SCALES {
    const Float<L> factor = L::half(groupLow);
    return centred<32>(factor * (L::toFloat(field & 255) - 128.0f),
                       factor * (L::toFloat(field >> 8) - 128.0f));
  }
};

/// A 4-bit plane of indices into a codebook.
template <u32 Word0, u32 Word1, u32 Word2, u32 Word3>
struct Indexed {
  static constexpr bool InPlanes = true;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[4], Word<L>, Word<L> (&codes)[8]) {
    constexpr Codebook Table{{Word0, Word1, Word2, Word3}};
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 4; ++j) {
      if constexpr (requires { &L::lookupNibbles; }) {
        L::lookupNibbles(Table, words[j], codes[j], codes[4 + j]);
      } else {
        codes[j] = L::lookup16(Table, words[j] & 0x0f0f0f0f);
        codes[4 + j] = L::lookup16(Table, words[j] >> 4 & 0x0f0f0f0f);
      }
    }
  }
};

/// 128 + {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
struct NonLinear : Indexed<0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5> {
  static constexpr int MaxCode = 241;
};

struct IQ4NL : Layout<4, 2, 0, 1>, NonLinear {
  MLXCEL_SCALES { return centred<128>(L::half(field)); }
};

/// The group field is the factor, the 6-bit scales' high pairs, then their low nibbles.
struct IQ4XS : Layout<4, 0, 8, 8>, NonLinear {
  MLXCEL_SCALES {
    const Word<L> scale =
        (groupHigh >> 4 * chunkInGroup & 15) | (groupLow >> (12 + 2 * chunkInGroup) & 48);
    return centred<128>(L::half(groupLow) * (L::toFloat(scale) - 32.0f));
  }
};

/// 12 + twice the E2M1 values.
struct E2M1 : Indexed<0x0f0e0d0c, 0x18141210, 0x090a0b0c, 0x00040608> {
  static constexpr int MaxCode = 24;
};

/// The field is an E8M0 scale, whose least value, 2^-127, reads as 0.
struct MXFP4 : Layout<4, 1, 0, 1>, E2M1 {
  MLXCEL_SCALES { return centred<12>(L::asFloat(field << 23) * 0.5f); }
};

/// Bytes 1 and 3 of `word` are E4M3. Gives each as a float16 of 1/256 its value, which needs no FP8
/// hardware and holds the subnormal ones too.
template <class Word>
MLXCEL_INLINE Word halvesOfE4M3(Word word) {
  return (word & 0x80008000) | (word >> 1 & 0x3f803f80);
}

/// Each byte of the field is a half's E4M3 scale. The group field is the whole matrix's.
template <int Group>
struct NVFP4 : Layout<4, 2, 4, Group / 32>, E2M1 {
  static constexpr bool HalfScales = true, LongScales = true;

  MLXCEL_SCALES {
    const Float<L> factor = L::asFloat(groupLow) * 128.0f;
    return centred<12>(factor * L::half(halvesOfE4M3(field << 8)),
                       factor * L::half(halvesOfE4M3(field)));
  }
};

/// The words are E4M3, in order. The group field is the scale.
template <int Group, class ScaleType>
struct FP8 : Layout<8, 0, ScaleType::Bytes, Group / 32> {
  static constexpr bool MultipliesFloats = true, InPlanes = true;

  template <class L>
  static MLXCEL_INLINE void values(Word<L> word, Float<L> (&values)[4]) {
    const Word<L> even = halvesOfE4M3(word << 8), odd = halvesOfE4M3(word);
    values[0] = L::half(even);
    values[1] = L::half(odd);
    values[2] = L::half(even >> 16);
    values[3] = L::half(odd >> 16);
  }

  MLXCEL_SCALES { return affine(ScaleType::template decode<L>(groupLow) * 256.0f, Float<L>{}); }
};

/// Weights of -1, 0 or 1, which a point gives eight at a time, and then moved by 1/8 either way.
struct Ternary {
protected:
  /// Codes j, as 1 + the weights. The word has four points' low bytes.
  template <class L>
  static MLXCEL_INLINE Word<L> code(int j, Word<L> lowBytes, Word<L> highBits) {
    const Word<L> point = (lowBytes >> j / 2 * 8 & 255) | (highBits & 7) << 8;
    return L::gather(gridWords<TernaryGrid>(), point) >> j % 2 * 4 & 0x0f0f0f0f;
  }
};

/// The field is the points' high bits, a 3-bit scale, and whether the chunk moves down.
struct IQ1S : Layout<1, 2, 2, 8>, Ternary {
  static constexpr int MaxCode = 2;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[1], Word<L> field, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, words[0], field >> j / 2 * 3);
  }

  MLXCEL_SCALES {
    const Float<L> scale = L::half(groupLow) * L::toFloat((field >> 11 & 14) + 1);
    return affine(scale, scale * (L::toFloat(field >> 15) * -0.25f - 0.875f));
  }
};

/// Each nibble of the field is a point's high bits and whether it moves down, so a code is 9 + the
/// weight in eighths. The group field is the factor, then each chunk's two 3-bit scales: their
/// last 2 bits in `groupLow`, and their first 4 in `groupHigh`.
struct IQ1M : Layout<1, 2, 8, 8>, Ternary {
  static constexpr bool HalfScales = true;
  static constexpr int MaxCode = 18;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[1], Word<L> field, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j) {
      const Word<L> nibble = field >> j / 2 * 4;
      codes[j] = code<L>(j, words[0], nibble) << 3 | (((nibble >> 3 & 1) - 1) & 0x02020202);
    }
  }

  MLXCEL_SCALES {
    const Word<L> both =
        (groupHigh >> 4 * chunkInGroup & 15) | (groupLow >> (12 + 2 * chunkInGroup) & 48);
    const Float<L> factor = L::half(groupLow) * 0.125f;
    return centred<9>(factor * L::toFloat((both & 7) * 2 + 1),
                      factor * L::toFloat((both >> 3) * 2 + 1));
  }
};

/// Magnitudes come from a grid of points, 4 or 8 weights each, and signs from one word: the sign of
/// weight 4j + b is bit 8b + 4 (j % 2) + j / 2. The eighth signs thus fill the top nibble.
template <class Grid>
struct Signed {
  static constexpr int MaxCode = GridZero + Grid::Largest;

protected:
  /// Codes j, from the point that covers them.
  template <class L>
  static MLXCEL_INLINE Word<L> code(int j, Word<L> point, Word<L> signs) {
    const Word<L> index = Grid::Width == 8 ? point * 2 + static_cast<u32>(j % 2) : point;
    const Word<L> negative = signs >> (j % 2 * 4 + j / 2) & 0x01010101;
    return (L::gather(gridWords<Grid>(), index) ^ ((negative << 7) - negative)) + negative;
  }

  /// Replaces the top nibble by the signs that make each eight even.
  template <class Word>
  static MLXCEL_INLINE Word withParity(Word word) {
    const Word signs = word & 0x0fffffff;
    Word parity = signs ^ signs >> 16;
    parity ^= parity >> 8;
    return signs | (parity ^ parity >> 4) << 28;
  }

  /// factor * (2 * scale + 1), for a 4-bit scale.
  template <class L>
  static MLXCEL_INLINE Float<L> odd(Float<L> factor, Word<L> scale) {
    return factor * L::toFloat((scale & 15) * 2 + 1);
  }
};

/// Four points, then 28 signs and the scale.
struct IQ2XXS : Layout<2, 0, 2, 8>, Signed<GridIQ2XXS> {
  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[2], Word<L>, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, words[0] >> j / 2 * 8 & 255, withParity(words[1]));
  }

  MLXCEL_SCALES { return centred<GridZero>(odd<L>(L::half(groupLow) * 0.125f, words[1] >> 28)); }
};

/// Four points' low bytes, then 28 signs and the points' ninth bits. The field is two scales.
struct IQ2XS : Layout<2, 1, 2, 8>, Signed<GridIQ2XS> {
  static constexpr bool HalfScales = true;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[2], Word<L>, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, (words[0] >> j / 2 * 8 & 255) | (words[1] >> (20 + j / 2) & 256),
                         withParity(words[1]));
  }

  MLXCEL_SCALES {
    const Float<L> factor = L::half(groupLow) * 0.125f;
    return centred<GridZero>(odd<L>(factor, field), odd<L>(factor, field >> 4));
  }
};

/// Four points' low bytes, then the signs. The field is two scales and the points' high pairs.
struct IQ2S : Layout<2, 2, 2, 8>, Signed<GridIQ2S> {
  static constexpr bool HalfScales = true;

  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[2], Word<L> field, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, (words[0] >> j / 2 * 8 & 255) | (field >> j / 2 * 2 & 0x300), words[1]);
  }

  MLXCEL_SCALES {
    const Float<L> factor = L::half(groupLow) * 0.125f;
    return centred<GridZero>(odd<L>(factor, field), odd<L>(factor, field >> 4));
  }
};

/// Eight points, then 28 signs and the scale.
struct IQ3XXS : Layout<3, 0, 2, 8>, Signed<GridIQ3XXS> {
  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[3], Word<L>, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, words[j / 4] >> j % 4 * 8 & 255, withParity(words[2]));
  }

  MLXCEL_SCALES { return centred<GridZero>(odd<L>(L::half(groupLow) * 0.25f, words[2] >> 28)); }
};

/// Eight points' low bytes, then the signs. The field is their ninth bits; `groupHigh` the scales.
struct IQ3S : Layout<3, 1, 8, 8>, Signed<GridIQ3S> {
  template <class L>
  static MLXCEL_INLINE void codes(const Word<L> (&words)[3], Word<L> field, Word<L> (&codes)[8]) {
    MLXCEL_UNROLL_CHUNK
    for (int j = 0; j < 8; ++j)
      codes[j] = code<L>(j, (words[j / 4] >> j % 4 * 8 & 255) | (field << (8 - j) & 256), words[2]);
  }

  MLXCEL_SCALES {
    return centred<GridZero>(odd<L>(L::half(groupLow), groupHigh >> 4 * chunkInGroup));
  }
};

#undef MLXCEL_SCALES
#undef MLXCEL_UNROLL_CHUNK

} // namespace mlxcel::kernels::format
