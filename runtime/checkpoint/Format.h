// How a tensor's values are stored in a checkpoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlxcel {

enum class Encoding : uint8_t {
  // clang-format off
  F32, F16, BF16, I64,
  Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
  IQ4_NL, IQ4_XS, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, MXFP4,
  Affine,
  // clang-format on
};

struct Format {
  Encoding encoding = Encoding::F32;
  // MLX's affine encoding only: value = scale * code + bias, with one pair for each group.
  int bits = 0;
  int group = 0;
  Encoding scales = Encoding::BF16;

  bool operator==(const Format &) const = default;
  bool isFloat() const { return encoding <= Encoding::BF16; }

  /// The spelling in the IR and in plans: "bf16", "q4_k", "affine4_g64_bf16".
  std::string name() const;
  static std::optional<Format> parse(std::string_view name);

  /// The decoder in kernels/common/Formats.h: "format::Q4K", "format::Affine<4, 64, format::BF16>".
  std::string decoder() const;

  /// A row is a whole number of blocks. Affine blocks are groups, less their scale and bias.
  int blockWeights() const;
  int blockBytes() const;
  uint64_t rowBytes(int64_t columns) const { return columns / blockWeights() * blockBytes(); }

  /// False for an affine format whose bits, group or scales no decoder reads.
  bool isSupported() const;

  /// By the number that GGUF gives a tensor's type.
  static std::optional<Format> fromGgufType(uint32_t type);
  uint32_t ggufType() const;
};

} // namespace mlxcel
