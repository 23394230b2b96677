// One set of vector operations over every instruction set. <immintrin.h> alone would take longer to
// compile than a kernel, so the few that vector extensions lack are builtins or assembly:
//
//   fma(a, b, c)
//   widen(Shorts or Bytes)       Zero-extends each lane.
//   lowBytes(Word)               Truncates each lane.
//   fromHalves, toHalves         IEEE float16, rounding to nearest.
//   lookupBytes(table, indices)  Each byte picks one of 16, which `table` repeats.
//   gatherWords(table, indices)
//   dotCodes<MaxCode, Count>(codes, input)
//                                In each lane, the exact dot product of `Count` words of codes with
//                                as many words of signed bytes in [-127, 127]. Codes are unsigned
//                                up to `LargestCode`. A format with larger ones subtracts 128.
//
// And with MLXCEL_BF16, where a lane holds a pair of bfloat16:
//
//   toPairs(low, high)           Rounds two vectors of floats to one of pairs, in order.
//   dotPairs(a, b, c)            Adds both products of each lane to c.
#pragma once

#include "kernels/common/Lanes.h"

#if defined(MLXCEL_AVX512)
#include "kernels/cpu/simd/Avx512.h"
#elif defined(MLXCEL_AVX2)
#include "kernels/cpu/simd/Avx2.h"
#elif defined(MLXCEL_NEON)
#include "kernels/cpu/simd/Neon.h"
#else
#include "kernels/cpu/simd/Portable.h"
#endif

/// Before a loop of scalar code whose iterations are independent.
#define MLXCEL_VECTORISE _Pragma("omp simd")
#define MLXCEL_OUTLINED static __attribute__((noinline, unused))

namespace mlxcel::kernels::cpu {

constexpr int least(int a, int b) { return a < b ? a : b; }
constexpr int most(int a, int b) { return a < b ? b : a; }
constexpr int piecesOf(int count, int piece) { return (count + piece - 1) / piece; }

/// The matrix rows that a product takes at a time. Two vectors share the work on an input.
constexpr int TileVectors = Registers / 16, TileRows = TileVectors * Lanes;

struct TileSums {
  Float vectors[TileVectors];
};

/// What the decoders of Formats.h run on: each lane is another row of the matrix.
struct RowLanes {
  using Word = cpu::Word;
  using Float = cpu::Float;

  static MLXCEL_INLINE Float asFloat(Word bits) { return Float(bits); }
  static MLXCEL_INLINE Float toFloat(Word value) { return cpu::toFloat(Int(value)); }
  static MLXCEL_INLINE Float half(Word bits) {
    return fromHalves(__builtin_convertvector(bits, Shorts));
  }
  static MLXCEL_INLINE Word lookup16(format::Codebook table, Word indices) {
#define MLXCEL_ENTRY(lane) table.words[(lane) % 4]
    return lookupBytes(Word{MLXCEL_EACH_LANE(MLXCEL_ENTRY)}, indices);
#undef MLXCEL_ENTRY
  }
  static MLXCEL_INLINE Word gather(const u32 *table, Word index) {
    return gatherWords(table, index);
  }
};

} // namespace mlxcel::kernels::cpu
