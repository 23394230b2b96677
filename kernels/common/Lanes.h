// A weight decoder is written once, over "lanes": one CUDA thread, or a CPU vector whose lanes are
// different rows. It uses C++'s operators on `Word` and `Float`, and these few operations.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels::format {

/// Sixteen bytes, low byte first.
struct Codebook {
  u32 words[4];
};

/// One lane, in portable code. A target's lanes have the same members.
struct ScalarLanes {
  using Word = u32;
  using Float = float;

  static MLXCEL_INLINE Float asFloat(Word bits) {
#ifdef __CUDACC__
    return __uint_as_float(bits);
#else
    return __builtin_bit_cast(float, bits);
#endif
  }

  /// `value` is below 2^24.
  static MLXCEL_INLINE Float toFloat(Word value) {
    return static_cast<float>(static_cast<int>(value));
  }

  /// The IEEE half in the low 16 bits. The high bits may hold anything.
  static MLXCEL_INLINE Float half(Word bits) {
    const Word sign = (bits & 0x8000) << 16;
    const Word magnitude = bits & 0x7fff;
    if (magnitude < 0x400)
      return toFloat(magnitude) * asFloat(sign | (127 - 24) << 23);
    const Word rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return asFloat(sign | ((magnitude << 13) + (rebias << 23)));
  }

  /// Replaces each byte of `indices`, which is below 16, by that entry.
  static MLXCEL_INLINE Word lookup16(Codebook table, Word indices) {
    Word entries = 0;
    for (int shift = 0; shift < 32; shift += 8) {
      const Word index = indices >> shift & 15;
      entries |= (table.words[index / 4] >> 8 * (index % 4) & 0xff) << shift;
    }
    return entries;
  }

  static MLXCEL_INLINE Word gather(const u32 *table, Word index) { return table[index]; }
};

} // namespace mlxcel::kernels::format
