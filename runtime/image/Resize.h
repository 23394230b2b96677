#pragma once

#include "runtime/image/Image.h"

namespace mlxcel::image {

enum class Filter : uint8_t { Bilinear, Bicubic, Lanczos };

/// Antialiased, across and then down with bytes in between. That is how Pillow resized the pictures
/// that towers were trained on.
Image resize(Image image, Size size, Filter filter);

/// The part of this size whose corner is at (`left`, `top`).
Image crop(const Image &image, int left, int top, Size size);

} // namespace mlxcel::image
