#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mlxcel::image {

struct Size {
  int width = 0, height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const Size &) const = default;
};

struct Image {
  static constexpr int Channels = 3;

  explicit Image(Size size) : size(size), bytes(size.pixels() * Channels) {}

  uint8_t *at(int x, int y) { return &bytes[(size_t(y) * size.width + x) * Channels]; }
  const uint8_t *at(int x, int y) const { return &bytes[(size_t(y) * size.width + x) * Channels]; }

  Size size;
  std::vector<uint8_t> bytes; // Red, green and blue, row by row from the top.
};

} // namespace mlxcel::image
