#include "runtime/image/Reader.h"
#include "runtime/support/Error.h"

#include <webp/decode.h>
#include <webp/demux.h>

namespace mlxcel::image {
namespace {

class Webp : public Reader {
public:
  explicit Webp(std::string_view file) : file(file) {
    if (!WebPGetInfo(bytesOf(file), file.size(), &stored.width, &stored.height))
      fail("the WebP is damaged or cut off");
  }

  Size size() const override { return stored; }

  Image decode() override {
    std::vector<uint8_t> pixels(4 * stored.pixels());
    if (!WebPDecodeRGBAInto(bytesOf(file), file.size(), pixels.data(), pixels.size(),
                            4 * stored.width))
      fail("the WebP is damaged, cut off or animated");
    return onWhite(stored, pixels);
  }

  std::string_view exif() const override {
    const WebPData data{bytesOf(file), file.size()};
    const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer *)> chunks(WebPDemux(&data),
                                                                       WebPDemuxDelete);
    WebPChunkIterator found{};
    if (!chunks || !WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found))
      return {};
    return {reinterpret_cast<const char *>(found.chunk.bytes), found.chunk.size};
  }

private:
  std::string_view file;
  Size stored;
};

} // namespace

std::unique_ptr<Reader> readWebp(std::string_view file) { return std::make_unique<Webp>(file); }

} // namespace mlxcel::image
