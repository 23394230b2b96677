// From a `Format` known at run time to its decoder's type.
#pragma once

#include "kernels/common/Formats.h"
#include "runtime/checkpoint/Format.h"
#include "runtime/support/Error.h"

#include <type_traits>

namespace mlxcel {

/// Calls `visit` with the decoder of one of GGUF's quantised encodings.
template <typename Visitor>
auto visitBlockDecoder(Encoding encoding, Visitor visit) {
  namespace format = kernels::format;
  switch (encoding) {
    // clang-format off
  case Encoding::Q8_0:    return visit(format::Q8_0{});
  case Encoding::Q4_0:    return visit(format::Q4_0{});
  case Encoding::Q4_1:    return visit(format::Q4_1{});
  case Encoding::Q5_0:    return visit(format::Q5_0{});
  case Encoding::Q5_1:    return visit(format::Q5_1{});
  case Encoding::Q2_K:    return visit(format::Q2K{});
  case Encoding::Q3_K:    return visit(format::Q3K{});
  case Encoding::Q4_K:    return visit(format::Q4K{});
  case Encoding::Q5_K:    return visit(format::Q5K{});
  case Encoding::Q6_K:    return visit(format::Q6K{});
  case Encoding::IQ4_NL:  return visit(format::IQ4NL{});
  case Encoding::IQ4_XS:  return visit(format::IQ4XS{});
  case Encoding::IQ3_S:   return visit(format::IQ3S{});
  case Encoding::IQ3_XXS: return visit(format::IQ3XXS{});
  case Encoding::IQ2_S:   return visit(format::IQ2S{});
  case Encoding::IQ2_XS:  return visit(format::IQ2XS{});
  case Encoding::IQ2_XXS: return visit(format::IQ2XXS{});
  case Encoding::IQ1_S:   return visit(format::IQ1S{});
  case Encoding::IQ1_M:   return visit(format::IQ1M{});
  case Encoding::MXFP4:   return visit(format::MXFP4{});
    // clang-format on
  default:
    fail("{} weights are not stored in blocks", Format{encoding}.name());
  }
}

/// Calls `visit` with the decoder of a float encoding.
template <typename Visitor>
auto visitFloatDecoder(Encoding encoding, Visitor visit) {
  if (encoding == Encoding::F32)
    return visit(kernels::format::F32{});
  if (encoding == Encoding::F16)
    return visit(kernels::format::F16{});
  return visit(kernels::format::BF16{});
}

/// Calls `visit` with a width of 2 to 8 bits as a constant.
template <int Bits = 2, typename Visitor>
auto visitBits(int bits, Visitor visit) {
  if constexpr (Bits < 8)
    if (bits != Bits)
      return visitBits<Bits + 1>(bits, visit);
  return visit(std::integral_constant<int, Bits>{});
}

/// Calls `visit` with the decoder of any quantised format. A grouped one's has groups of one chunk,
/// since the size of a group changes only where its field lies.
template <typename Visitor>
auto visitDecoder(const Format &stored, Visitor visit) {
  namespace format = kernels::format;
  if (!stored.isGrouped())
    return visitBlockDecoder(stored.encoding, visit);
  if (stored.encoding == Encoding::NVFP4)
    return visit(format::NVFP4<32>{});
  return visitFloatDecoder(stored.scales, [&]<class Scale>(Scale) {
    if (stored.encoding == Encoding::FP8)
      return visit(format::FP8<32, Scale>{});
    return visitBits(stored.bits, [&]<int Bits>(std::integral_constant<int, Bits>) {
      if (stored.encoding == Encoding::Int)
        return visit(format::ScaledInt<Bits, 32, Scale>{});
      if (stored.encoding == Encoding::ZeroPoint)
        return visit(format::ZeroPoint<Bits, 32, Scale>{});
      return visit(format::Affine<Bits, 32, Scale>{});
    });
  });
}

} // namespace mlxcel
