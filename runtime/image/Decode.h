// PNG, JPEG and WebP files.
#pragma once

#include "runtime/image/Image.h"

#include <string_view>

namespace mlxcel::image {

// docs/images.md states these.
constexpr size_t MostBytes = 256 << 20;
constexpr int64_t MostPixels = 128'000'000;
constexpr int LongestSide = 1'000'000;

/// An `Error` above `MostBytes`.
void checkFileSize(uint64_t bytes);

/// That of `decode`, from the header alone. An `Error` if it is no such file, or is too large.
Size sizeOf(std::string_view file);

/// As it is meant to be seen: turned as its EXIF data says, and on white where it is transparent.
Image decode(std::string_view file);

} // namespace mlxcel::image
