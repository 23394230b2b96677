// For each decoder of kernels/common/Formats.h, how a block of the file becomes its chunks.
// `pack` writes a whole group's words and fields, and returns the group field.
#pragma once

#include "kernels/common/Formats.h"

#include <bit>
#include <cstdint>
#include <cstring>

namespace mlxcel::packers {

namespace format = kernels::format;

static_assert(std::endian::native == std::endian::little);

using Block = const uint8_t *;

template <typename T>
T load(const void *address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

/// Sixteen codes, a byte each. Every target has registers of this size.
using Half = uint32_t __attribute__((vector_size(16)));

/// A chunk's codes.
struct Codes {
  Half low, high;

  static Codes at(Block bytes) { return {load<Half>(bytes), load<Half>(bytes + 16)}; }

  /// `count` bits of each code, from bit `first` on.
  Codes bits(int first, int count) const {
    const uint32_t mask = ((1u << count) - 1) * 0x01010101u;
    return {low >> first & mask, high >> first & mask};
  }
};

/// Reads 32 codes from a little-endian bit stream.
template <int Bits>
Codes fromStream(Block stream) {
  if constexpr (Bits == 8) {
    return Codes::at(stream);
  } else {
    const auto half = [](Block bytes) {
      uint64_t first = 0, second = 0;
      std::memcpy(&first, bytes, Bits);
      std::memcpy(&second, bytes + Bits, Bits);
      const Half fours{uint32_t(first), uint32_t(first >> 4 * Bits), uint32_t(second),
                       uint32_t(second >> 4 * Bits)};
      constexpr uint32_t Two = (1u << 2 * Bits) - 1, Ones = ((1u << Bits) - 1) * 0x00010001u;
      const Half twos = (fours & Two) | (fours >> 2 * Bits & Two) << 16;
      return (twos & Ones) | (twos >> Bits & Ones) << 8;
    };
    return {half(stream), half(stream + 2 * Bits)};
  }
}

/// Writes `Bits` words, from codes below 2^Bits.
template <int Bits>
void putPlane(Codes codes, uint32_t *words) {
  const Half nibbles = codes.low | codes.high << 4;
  if constexpr (Bits == 4) {
    std::memcpy(words, &nibbles, sizeof nibbles);
  } else if constexpr (Bits == 2) {
    words[0] = nibbles[0] | nibbles[1] << 2;
    words[1] = nibbles[2] | nibbles[3] << 2;
  } else {
    words[0] = nibbles[0] | nibbles[1] << 1 | nibbles[2] << 2 | nibbles[3] << 3;
  }
}

template <int Bits>
void putPlanes(Codes codes, uint32_t *words) {
  if constexpr (Bits == 8)
    std::memcpy(words, &codes, sizeof codes);
  if constexpr ((Bits & 4) != 0)
    putPlane<4>(codes.bits(0, 4), words);
  if constexpr ((Bits & 2) != 0)
    putPlane<2>(codes.bits(Bits & 4, 2), words + (Bits & 4));
  if constexpr ((Bits & 1) != 0)
    putPlane<1>(codes.bits(Bits & 6, 1), words + (Bits & 6));
}

inline uint64_t joined(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }

// Blocks of 32 weights. Their nibbles already lie as a 4-bit plane.

inline uint64_t pack(format::Q8_0, Block block, uint32_t *words, uint16_t *fields) {
  const Codes codes = Codes::at(block + 2);
  putPlanes<8>({codes.low ^ 0x80808080u, codes.high ^ 0x80808080u}, words);
  fields[0] = load<uint16_t>(block);
  return 0;
}

inline uint64_t pack(format::Q4_0, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(words, block + 2, 16);
  fields[0] = load<uint16_t>(block);
  return 0;
}

inline uint64_t pack(format::IQ4NL, Block block, uint32_t *words, uint16_t *fields) {
  return pack(format::Q4_0{}, block, words, fields);
}

inline uint64_t pack(format::MXFP4, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(words, block + 1, 16);
  fields[0] = block[0];
  return 0;
}

inline uint64_t pack(format::Q4_1, Block block, uint32_t *words, uint16_t *) {
  std::memcpy(words, block + 4, 16);
  return load<uint32_t>(block);
}

inline uint64_t pack(format::Q5_0, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(words, block + 6, 16);
  putPlane<1>(fromStream<1>(block + 2), words + 4);
  fields[0] = load<uint16_t>(block);
  return 0;
}

inline uint64_t pack(format::Q5_1, Block block, uint32_t *words, uint16_t *) {
  std::memcpy(words, block + 8, 16);
  putPlane<1>(fromStream<1>(block + 4), words + 4);
  return load<uint32_t>(block);
}

// K-quants. Each run of 32 bytes holds some bits of several chunks, side by side in its bytes.

template <int Bits>
Codes interleaved(Block runs, int chunk) {
  constexpr int ChunksPerRun = 8 / Bits;
  return Codes::at(runs + chunk / ChunksPerRun * 32).bits(chunk % ChunksPerRun * Bits, Bits);
}

inline uint64_t pack(format::Q2K, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(fields, block, 16);
  for (int chunk = 0; chunk < 8; ++chunk)
    putPlane<2>(interleaved<2>(block + 16, chunk), words + 2 * chunk);
  return load<uint32_t>(block + 80);
}

inline uint64_t pack(format::Q3K, Block block, uint32_t *words, uint16_t *fields) {
  const Block scales = block + 96;
  const auto scale = [&](int half) {
    return (scales[half % 8] >> half / 8 * 4 & 15u) | (scales[8 + half % 4] >> half / 4 * 2 & 3u)
                                                          << 4;
  };
  uint32_t highs = 0;
  for (int chunk = 0; chunk < 8; ++chunk) {
    putPlane<2>(interleaved<2>(block + 32, chunk), words + 3 * chunk);
    putPlane<1>(interleaved<1>(block, chunk), words + 3 * chunk + 2);
    fields[chunk] = scale(2 * chunk) | (scale(2 * chunk + 1) & 3) << 6;
    highs |= scale(2 * chunk + 1) >> 2 << 4 * chunk;
  }
  return joined(load<uint16_t>(block + 108), highs);
}

template <int Bits>
uint64_t pack(format::ScaledMinimum<Bits>, Block block, uint32_t *words, uint16_t *fields) {
  // Twelve bytes hold eight 6-bit scales and minimums. Give each a byte.
  const auto first = load<uint32_t>(block + 4), second = load<uint32_t>(block + 8),
             third = load<uint32_t>(block + 12);
  const uint64_t scales =
      joined(first & 0x3f3f3f3f, (third & 0x0f0f0f0f) | (first >> 2 & 0x30303030));
  const uint64_t minimums =
      joined(second & 0x3f3f3f3f, (third >> 4 & 0x0f0f0f0f) | (second >> 2 & 0x30303030));
  const uint64_t fieldBytes = scales | (minimums & 0x0303030303030303) << 6;
  uint32_t highs = 0;
#pragma GCC unroll 8
  for (int chunk = 0; chunk < 8; ++chunk) {
    putPlane<4>(interleaved<4>(block + (Bits == 5 ? 48 : 16), chunk), words + Bits * chunk);
    if constexpr (Bits == 5)
      putPlane<1>(interleaved<1>(block + 16, chunk), words + Bits * chunk + 4);
    fields[chunk] = fieldBytes >> 8 * chunk & 255;
    highs |= (minimums >> (8 * chunk + 2) & 15) << 4 * chunk;
  }
  return joined(load<uint32_t>(block), highs);
}

inline uint64_t pack(format::Q6K, Block block, uint32_t *words, uint16_t *fields) {
#pragma GCC unroll 8
  for (int chunk = 0; chunk < 8; ++chunk) {
    const Codes nibbles = Codes::at(block + chunk / 4 * 64 + chunk % 2 * 32);
    putPlane<4>(nibbles.bits(chunk / 2 % 2 * 4, 4), words + 6 * chunk);
    putPlane<2>(interleaved<2>(block + 128, chunk), words + 6 * chunk + 4);
    fields[chunk] = load<uint16_t>(block + 192 + 2 * chunk) ^ 0x8080;
  }
  return load<uint16_t>(block + 208);
}

inline uint64_t pack(format::IQ4XS, Block block, uint32_t *words, uint16_t *) {
  std::memcpy(words, block + 8, 128);
  return load<uint64_t>(block);
}

// Grid formats.

/// The sign word of `format::Signed`, from a byte of signs for each eight weights.
inline uint32_t signWord(uint32_t signBytes) {
  uint32_t word = 0;
  for (int j = 0; j < 8; ++j)
    word |= ((signBytes >> 4 * j & 15) * 0x00204081 & 0x01010101) << (j % 2 * 4 + j / 2);
  return word;
}

/// The same from four times 7 signs. The top nibble stays.
inline uint32_t signWordFromSevens(uint32_t sevens) {
  uint32_t signBytes = 0;
  for (int point = 0; point < 4; ++point)
    signBytes |= (sevens >> 7 * point & 127) << 8 * point;
  return signWord(signBytes) | (sevens & 0xf0000000);
}

inline uint64_t pack(format::IQ2XXS, Block block, uint32_t *words, uint16_t *) {
  std::memcpy(words, block + 2, 64);
  for (int chunk = 0; chunk < 8; ++chunk)
    words[2 * chunk + 1] = signWordFromSevens(words[2 * chunk + 1]);
  return load<uint16_t>(block);
}

inline uint64_t pack(format::IQ2XS, Block block, uint32_t *words, uint16_t *fields) {
  for (int chunk = 0; chunk < 8; ++chunk) {
    uint32_t lowBytes = 0, sevens = 0;
    for (int point = 0; point < 4; ++point) {
      const uint32_t entry = load<uint16_t>(block + 2 + 8 * chunk + 2 * point);
      lowBytes |= (entry & 255) << 8 * point;
      sevens |= entry >> 9 << 7 * point | (entry >> 8 & 1) << (28 + point);
    }
    words[2 * chunk] = lowBytes;
    words[2 * chunk + 1] = signWordFromSevens(sevens);
    fields[chunk] = block[66 + chunk];
  }
  return load<uint16_t>(block);
}

inline uint64_t pack(format::IQ2S, Block block, uint32_t *words, uint16_t *fields) {
  for (int chunk = 0; chunk < 8; ++chunk) {
    words[2 * chunk] = load<uint32_t>(block + 2 + 4 * chunk);
    words[2 * chunk + 1] = signWord(load<uint32_t>(block + 34 + 4 * chunk));
    fields[chunk] = block[74 + chunk] | block[66 + chunk] << 8;
  }
  return load<uint16_t>(block);
}

inline uint64_t pack(format::IQ3XXS, Block block, uint32_t *words, uint16_t *) {
  for (int chunk = 0; chunk < 8; ++chunk) {
    std::memcpy(words + 3 * chunk, block + 2 + 8 * chunk, 8);
    words[3 * chunk + 2] = signWordFromSevens(load<uint32_t>(block + 66 + 4 * chunk));
  }
  return load<uint16_t>(block);
}

inline uint64_t pack(format::IQ3S, Block block, uint32_t *words, uint16_t *fields) {
  for (int chunk = 0; chunk < 8; ++chunk) {
    std::memcpy(words + 3 * chunk, block + 2 + 8 * chunk, 8);
    words[3 * chunk + 2] = signWord(load<uint32_t>(block + 74 + 4 * chunk));
    fields[chunk] = block[66 + chunk];
  }
  return joined(load<uint16_t>(block), load<uint32_t>(block + 106));
}

inline uint64_t pack(format::IQ1S, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(words, block + 2, 32);
  std::memcpy(fields, block + 34, 16);
  return load<uint16_t>(block);
}

inline uint64_t pack(format::IQ1M, Block block, uint32_t *words, uint16_t *fields) {
  std::memcpy(words, block, 32);
  std::memcpy(fields, block + 32, 16);
  // Each of the last four 16-bit words has two chunks' scales, below a nibble of the factor.
  uint32_t low = 0, high = 0;
  for (int chunk = 0; chunk < 8; ++chunk) {
    const uint32_t word = load<uint16_t>(block + 48 + chunk / 2 * 2);
    const uint32_t scales = word >> chunk % 2 * 6 & 63;
    low |= word >> 12 << chunk / 2 * 4 | scales >> 4 << (16 + 2 * chunk);
    high |= (scales & 15) << 4 * chunk;
  }
  return joined(low, high);
}

} // namespace mlxcel::packers
