// How a tensor's values are stored in a checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlxcel {

/// Plans store these numbers, so a new encoding takes a new one.
enum class Encoding : uint8_t {
  // clang-format off
  F32 = 0, F16 = 1, BF16 = 2, I64 = 3,
  Q8_0 = 4, Q4_0 = 5, Q4_1 = 6, Q5_0 = 7, Q5_1 = 8,
  Q2_K = 9, Q3_K = 10, Q4_K = 11, Q5_K = 12, Q6_K = 13,
  IQ4_NL = 14, IQ4_XS = 15, IQ3_S = 16, IQ3_XXS = 17, IQ2_S = 18, IQ2_XS = 19, IQ2_XXS = 20,
  MXFP4 = 21, IQ1_S = 23, IQ1_M = 24,
  // Those that take a `group` and `scales`. A weight is:
  Affine = 22,    // scale * code + bias
  Int = 25,       // scale * (code - 2^(bits - 1))
  ZeroPoint = 26, // scale * (code - zero)
  FP8 = 27,       // scale * E4M3
  NVFP4 = 28,     // scale * (an E4M3 for every 16) * E2M1
  // clang-format on
};

struct Format {
  Encoding encoding = Encoding::F32;
  // Of a grouped encoding only: a code's bits, the weights that share a scale, and its type.
  int bits = 0;
  int group = 0;
  Encoding scales = Encoding::BF16;

  bool operator==(const Format &) const = default;
  bool isFloat() const { return encoding <= Encoding::BF16; }
  bool isGrouped() const { return encoding == Encoding::Affine || encoding >= Encoding::Int; }
  /// Whether a product takes its input as floats. The other formats take it as int8.
  bool multipliesFloats() const { return isFloat() || encoding == Encoding::FP8; }
  /// The narrowest floats that hold its values exactly.
  Format asFloats() const { return isFloat() ? *this : Format{Encoding::F32}; }

  /// The spelling in the IR and in plans: "bf16", "q4_k", "affine4_g64_bf16", "fp8_g128_f32".
  std::string name() const;
  static std::optional<Format> parse(std::string_view name);

  /// The decoder in kernels/common/Formats.h: "format::Q4K", "format::Affine<4, 64, format::BF16>".
  std::string decoder() const;

  /// A row is a whole number of blocks. A grouped format's block is a group, less its group field.
  int blockWeights() const;
  int blockBytes() const;
  uint64_t rowBytes(int64_t columns) const { return columns / blockWeights() * blockBytes(); }

  /// False for an unknown encoding, and for bits, a group or scales that no decoder reads.
  bool isSupported() const;

  /// By the number that GGUF gives a tensor's type.
  static std::optional<Format> fromGgufType(uint32_t type);
  uint32_t ggufType() const;
};

} // namespace mlxcel
