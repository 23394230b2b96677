#include "runtime/image/Orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <string>

namespace mlxcel::image {

Orientation::Orientation(std::string_view exif) {
  // The library wants the heading that a JPEG gives the data, which starts with its byte order.
  const bool isBare = exif.starts_with("II") || exif.starts_with("MM");
  const std::string headed = isBare ? std::string("Exif\0\0", 6).append(exif) : "";
  const std::string_view bytes = isBare ? headed : exif;
  const std::unique_ptr<ExifData, void (*)(ExifData *)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t *>(bytes.data()),
                              unsigned(bytes.size())),
      exif_data_unref);
  const ExifEntry *entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->size < sizeof(ExifShort))
    return;
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  mirrors = code == 2 || code == 3 || code == 7 || code == 8;
  flips = code == 3 || code == 4 || code == 6 || code == 7;
  transposes = code >= 5 && code <= 8;
}

Size Orientation::upright(Size stored) const {
  return transposes ? Size{stored.height, stored.width} : stored;
}

Image Orientation::upright(Image stored) const {
  if (!mirrors && !flips && !transposes)
    return stored;
  const auto [width, height] = stored.size;
  Image turned(upright(stored.size));
  // A strip at a time, so that the rows that its columns become stay in the cache.
  constexpr int Strip = 64;
  for (int left = 0; left < width; left += Strip)
    for (int y = 0; y < height; ++y)
      for (int x = left; x < std::min(left + Strip, width); ++x) {
        const int across = mirrors ? width - 1 - x : x, down = flips ? height - 1 - y : y;
        std::copy_n(stored.at(x, y), Image::Channels,
                    transposes ? turned.at(down, across) : turned.at(across, down));
      }
  return turned;
}

} // namespace mlxcel::image
