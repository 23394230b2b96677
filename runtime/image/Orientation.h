// A camera stores a picture as its sensor lay, and says in EXIF data how to turn it.
#pragma once

#include "runtime/image/Image.h"

#include <string_view>

namespace mlxcel::image {

class Orientation {
public:
  /// `exif` is a JPEG file, or bare EXIF data. Where it says nothing readable, nothing is turned.
  explicit Orientation(std::string_view exif);

  Size upright(Size stored) const;
  Image upright(Image stored) const;

private:
  bool mirrors = false, flips = false, transposes = false; // In this order.
};

} // namespace mlxcel::image
