// Every weight format, in groups that tests multiply together.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

namespace mlxcel::reference {

/// Formats that share a number of columns, and so an input and a kernel.
struct FormatGroup {
  int64_t columns;
  std::vector<std::string> formats;
};

inline std::ostream &operator<<(std::ostream &out, const FormatGroup &group) {
  return out << group.formats.front();
}

inline const FormatGroup FormatGroups[] = {
    {75, {"f32", "f16", "bf16"}},
    {531, {"bf16", "f16", "f32"}}, // Several of the CPU's panels, and part of one.
    {160, {"q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl", "mxfp4", "affine5_g32_f16"}},
    {384,
     {"affine2_g64_bf16", "affine3_g128_f16", "affine4_g64_bf16", "affine6_g32_f32",
      "affine8_g64_f16"}},
    {768, {"q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_xs"}},
    {256, {"iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs"}},
    {512, {"iq1_s", "nvfp4_g256", "iq1_m", "int8_g256_f32", "uint8_g128_f16"}},
    {352, {"fp8_g32_f16", "nvfp4_g32", "fp8_g32_f32"}}, // Not whole steps of a GPU's slabs.
    {1280, {"fp8_g128_bf16", "bf16", "fp8_g256_f32"}},
};

} // namespace mlxcel::reference
