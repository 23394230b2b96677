#include "runtime/checkpoint/Format.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

namespace mlxcel {
namespace {

struct Traits {
  std::string_view name;    // Of a grouped encoding these two are patterns, which take
  std::string_view decoder; // the bits, the group and the scales' type.
  int ggufType = -1;
  int blockWeights = 0;
  int blockBytes = 0;
};

// In the order of `Encoding`.
constexpr auto Encodings = std::to_array<Traits>({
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
    {"affine{0}_g{1}_{2}", "Affine<{0}, {1}, {2}>"},
    {"iq1_s",   "IQ1S",   19, 256,  50},
    {"iq1_m",   "IQ1M",   29, 256,  56},
    {"int{0}_g{1}_{2}",    "ScaledInt<{0}, {1}, {2}>"},
    {"uint{0}_g{1}_{2}",   "ZeroPoint<{0}, {1}, {2}>"},
    {"fp8_g{1}_{2}",       "FP8<{1}, {2}>"},
    {"nvfp4_g{1}",         "NVFP4<{1}>", 40},
    // clang-format on
});

const Traits &traits(Encoding encoding) { return Encodings.at(static_cast<size_t>(encoding)); }

/// With its name.
const std::map<std::string, Format, std::less<>> &everyFormat() {
  static const auto Formats = [] {
    std::map<std::string, Format, std::less<>> formats;
    const auto add = [&](const Format &format) {
      if (format.isSupported())
        formats.emplace(format.name(), format);
    };
    for (size_t index = 0; index < Encodings.size(); ++index) {
      const Format plain{static_cast<Encoding>(index)};
      add(plain);
      for (int bits = 2; bits <= 8 && plain.isGrouped(); ++bits)
        for (const int group : {32, 64, 128, 256})
          for (const Encoding scales : {Encoding::BF16, Encoding::F16, Encoding::F32})
            add({plain.encoding, bits, group, scales});
    }
    return formats;
  }();
  return Formats;
}

} // namespace

std::string Format::name() const {
  return fmt::format(fmt::runtime(traits(encoding).name), bits, group, traits(scales).name);
}

std::optional<Format> Format::parse(std::string_view name) {
  const auto found = everyFormat().find(name);
  return found == everyFormat().end() ? std::nullopt : std::optional(found->second);
}

std::string Format::decoder() const {
  return "format::" + fmt::format(fmt::runtime(traits(encoding).decoder), bits, group,
                                  isGrouped() ? Format{scales}.decoder() : "");
}

int Format::blockWeights() const { return isGrouped() ? group : traits(encoding).blockWeights; }

int Format::blockBytes() const {
  const int ownScales = encoding == Encoding::NVFP4 ? group / 16 : 0;
  return isGrouped() ? group * bits / 8 + ownScales : traits(encoding).blockBytes;
}

bool Format::isSupported() const {
  if (static_cast<size_t>(encoding) >= Encodings.size() || !Format{scales}.isFloat())
    return false;
  if (!isGrouped())
    return true;
  if (group != 32 && group != 64 && group != 128 && (group != 256 || encoding == Encoding::Affine))
    return false;
  if (encoding == Encoding::NVFP4)
    return bits == 4 && scales == Encoding::F32;
  return bits >= (encoding == Encoding::FP8 ? 8 : 2) && bits <= 8;
}

std::optional<Format> Format::fromGgufType(uint32_t type) {
  const auto found = std::ranges::find(Encodings, int64_t{type}, &Traits::ggufType);
  if (found == Encodings.end())
    return std::nullopt;
  const auto encoding = static_cast<Encoding>(found - Encodings.begin());
  return encoding == Encoding::NVFP4 ? Format{encoding, 4, 64, Encoding::F32} : Format{encoding};
}

uint32_t Format::ggufType() const { return traits(encoding).ggufType; }

} // namespace mlxcel
