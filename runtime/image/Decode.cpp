#include "runtime/image/Decode.h"

#include "runtime/image/Orientation.h"
#include "runtime/image/Reader.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::image {
namespace {

std::unique_ptr<Reader> readerOf(std::string_view file) {
  if (file.starts_with("\x89PNG"))
    return readPng(file);
  if (file.starts_with("\xFF\xD8"))
    return readJpeg(file);
  if (!file.starts_with("RIFF") || file.find("WEBP") != 8)
    fail("it is not a PNG, JPEG or WebP file");
  return readWebp(file);
}

std::unique_ptr<Reader> checkedReaderOf(std::string_view file) {
  checkFileSize(file.size());
  std::unique_ptr<Reader> reader = readerOf(file);
  const Size size = reader->size();
  if (size.pixels() < 1 || size.pixels() > MostPixels)
    fail("it has {} by {} pixels, and the most is {} million", size.width, size.height,
         MostPixels / 1'000'000);
  if (std::max(size.width, size.height) > LongestSide)
    fail("it has {} by {} pixels, and the longest side is {}", size.width, size.height,
         LongestSide);
  return reader;
}

} // namespace

void checkFileSize(uint64_t bytes) {
  if (bytes > MostBytes)
    fail("it has {} MiB, and an image has at most {}", bytes >> 20, MostBytes >> 20);
}

Size sizeOf(std::string_view file) {
  const std::unique_ptr<Reader> reader = checkedReaderOf(file);
  return Orientation(reader->exif()).upright(reader->size());
}

Image decode(std::string_view file) {
  const std::unique_ptr<Reader> reader = checkedReaderOf(file);
  return Orientation(reader->exif()).upright(reader->decode());
}

} // namespace mlxcel::image
