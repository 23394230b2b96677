#include "runtime/checkpoint/Format.h"

#include <fmt/core.h>

#include <array>

namespace mlxcel {
namespace {

struct Traits {
  std::string_view name;
  std::string_view decoder;
  uint32_t ggufType;
  int blockWeights;
  int blockBytes;
};

// In the order of `Encoding`.
constexpr std::array<Traits, static_cast<size_t>(Encoding::Affine)> Encodings{{
    // clang-format off
    {"f32",     "F32",     0,   1,   4},
    {"f16",     "F16",     1,   1,   2},
    {"bf16",    "BF16",   30,   1,   2},
    {"i64",     "I64",    27,   1,   8},
    {"q8_0",    "Q8_0",    8,  32,  34},
    {"q4_0",    "Q4_0",    2,  32,  18},
    {"q4_1",    "Q4_1",    3,  32,  20},
    {"q5_0",    "Q5_0",    6,  32,  22},
    {"q5_1",    "Q5_1",    7,  32,  24},
    {"q2_k",    "Q2K",    10, 256,  84},
    {"q3_k",    "Q3K",    11, 256, 110},
    {"q4_k",    "Q4K",    12, 256, 144},
    {"q5_k",    "Q5K",    13, 256, 176},
    {"q6_k",    "Q6K",    14, 256, 210},
    {"iq4_nl",  "IQ4NL",  20,  32,  18},
    {"iq4_xs",  "IQ4XS",  23, 256, 136},
    {"iq3_s",   "IQ3S",   21, 256, 110},
    {"iq3_xxs", "IQ3XXS", 18, 256,  98},
    {"iq2_s",   "IQ2S",   22, 256,  82},
    {"iq2_xs",  "IQ2XS",  17, 256,  74},
    {"iq2_xxs", "IQ2XXS", 16, 256,  66},
    {"mxfp4",   "MXFP4",  39,  32,  17},
    // clang-format on
}};

const Traits &traits(Encoding encoding) { return Encodings.at(static_cast<size_t>(encoding)); }

template <typename Predicate>
std::optional<Format> findFormat(Predicate matches) {
  for (size_t index = 0; index < Encodings.size(); ++index)
    if (matches(Encodings[index]))
      return Format{static_cast<Encoding>(index)};
  return std::nullopt;
}

} // namespace

std::string Format::name() const {
  if (encoding == Encoding::Affine)
    return fmt::format("affine{}_g{}_{}", bits, group, traits(scales).name);
  return std::string(traits(encoding).name);
}

std::optional<Format> Format::parse(std::string_view name) {
  if (!name.starts_with("affine"))
    return findFormat([&](const Traits &known) { return known.name == name; });
  for (const Encoding scales : {Encoding::BF16, Encoding::F16, Encoding::F32})
    for (int bits = 2; bits <= 8; ++bits)
      for (const int group : {32, 64, 128})
        if (const Format format{Encoding::Affine, bits, group, scales}; format.name() == name)
          return format;
  return std::nullopt;
}

std::string Format::decoder() const {
  if (encoding == Encoding::Affine)
    return fmt::format("format::Affine<{}, {}, {}>", bits, group, Format{scales}.decoder());
  return fmt::format("format::{}", traits(encoding).decoder);
}

int Format::blockWeights() const {
  return encoding == Encoding::Affine ? group : traits(encoding).blockWeights;
}

int Format::blockBytes() const {
  return encoding == Encoding::Affine ? group * bits / 8 : traits(encoding).blockBytes;
}

bool Format::isSupported() const {
  return encoding != Encoding::Affine ||
         (bits >= 2 && bits <= 8 && (group == 32 || group == 64 || group == 128) &&
          Format{scales}.isFloat());
}

std::optional<Format> Format::fromGgufType(uint32_t type) {
  return findFormat([&](const Traits &known) { return known.ggufType == type; });
}

uint32_t Format::ggufType() const { return traits(encoding).ggufType; }

} // namespace mlxcel
