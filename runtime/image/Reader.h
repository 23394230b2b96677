// One file in one format. Making a reader parses the header, and takes little memory whatever that
// claims. The file must outlive it.
#pragma once

#include "runtime/image/Image.h"

#include <memory>
#include <string_view>

namespace mlxcel::image {

class Reader {
public:
  virtual ~Reader() = default;

  virtual Size size() const = 0;
  /// As `Orientation` takes it. It may be empty.
  virtual std::string_view exif() const = 0;
  /// Once, and as it is stored.
  virtual Image decode() = 0;
};

std::unique_ptr<Reader> readPng(std::string_view file);
std::unique_ptr<Reader> readJpeg(std::string_view file);
std::unique_ptr<Reader> readWebp(std::string_view file);

inline const uint8_t *bytesOf(std::string_view file) {
  return reinterpret_cast<const uint8_t *>(file.data());
}

/// Makes an image of pixels that have four channels.
Image withoutFourth(Size size, const std::vector<uint8_t> &pixels, const auto &combine) {
  Image image(size);
  const uint8_t *from = pixels.data();
  for (uint8_t *to = image.bytes.data(), *end = to + image.bytes.size(); to < end; from += 4)
    for (int channel = 0; channel < Image::Channels; ++channel)
      *to++ = uint8_t(combine(from[channel], from[3]));
  return image;
}

inline Image onWhite(Size size, const std::vector<uint8_t> &pixels) {
  return withoutFourth(size, pixels, [](unsigned value, unsigned alpha) {
    return alpha == 255 ? value : (value * alpha + 255 * (255 - alpha) + 127) / 255;
  });
}

} // namespace mlxcel::image
