// The headers under kernels/, as text, so that the compiler needs no source tree.
#pragma once

#include <span>
#include <string_view>

namespace mlxcel {

struct EmbeddedHeader {
  std::string_view name; // As it is included: "kernels/common/Shapes.h".
  std::string_view text;
};

std::span<const EmbeddedHeader> embeddedHeaders();

} // namespace mlxcel
