#include "runtime/image/Reader.h"
#include "runtime/support/Error.h"

#include <csetjmp>
#include <cstdio>

// It needs <cstdio> first.
#include <jpeglib.h>

#include <jerror.h>

namespace mlxcel::image {
namespace {

/// Each passes over the whole picture, and may take only a few bytes. Encoders write about 10.
constexpr int MostScans = 100;

class Jpeg : public Reader {
public:
  explicit Jpeg(std::string_view file) : file(file) {
    jpeg.err = jpeg_std_error(&errors);
    jpeg.client_data = this;
    errors.error_exit = stop;
    errors.emit_message = warn;
    guarded([&] {
      jpeg_create_decompress(&jpeg);
      jpeg.progress = &progress;
      jpeg_mem_src(&jpeg, bytesOf(file), file.size());
      jpeg_read_header(&jpeg, TRUE);
    });
  }

  Size size() const override { return {int(jpeg.image_width), int(jpeg.image_height)}; }
  std::string_view exif() const override { return file; }

  Image decode() override {
    if (jpeg.out_color_space != JCS_CMYK) {
      jpeg.out_color_space = JCS_RGB;
      Image image(size());
      readRows(image.bytes);
      return image;
    }
    std::vector<uint8_t> inks(4 * size().pixels());
    readRows(inks);
    // Files hold each ink inverted, as Adobe's do.
    return withoutFourth(size(), inks,
                         [](unsigned ink, unsigned black) { return (ink * black + 127) / 255; });
  }

private:
  struct Decompressor : jpeg_decompress_struct {
    ~Decompressor() { jpeg_destroy_decompress(this); }
  };

  void readRows(std::vector<uint8_t> &pixels) {
    guarded([&] {
      jpeg_start_decompress(&jpeg);
      while (jpeg.output_scanline < jpeg.output_height) {
        JSAMPROW row = &pixels[pixels.size() / jpeg.output_height * jpeg.output_scanline];
        jpeg_read_scanlines(&jpeg, &row, 1);
      }
    });
  }

  static Jpeg &of(j_common_ptr common) { return *static_cast<Jpeg *>(common->client_data); }

  static void stop(j_common_ptr common) {
    common->err->format_message(common, of(common).problem);
    std::longjmp(of(common).onError, 1);
  }

  /// The library only warns of data that ends early, as it does of harmless stray bytes.
  static void warn(j_common_ptr common, int /*level*/) {
    if (common->err->msg_code == JWRN_JPEG_EOF || common->err->msg_code == JWRN_HIT_MARKER)
      stop(common);
  }

  static void countScans(j_common_ptr common) {
    if (Jpeg &own = of(common); own.jpeg.input_scan_number > MostScans) {
      std::snprintf(own.problem, sizeof own.problem, "it has over %d scans", MostScans);
      std::longjmp(own.onError, 1);
    }
  }

  /// libjpeg reports errors by a jump, so `calls` must own nothing.
  void guarded(const auto &calls) {
    if (setjmp(onError))
      fail("the JPEG is damaged or cut off: {}", problem);
    calls();
  }

  std::string_view file;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = countScans};
  Decompressor jpeg{};
  std::jmp_buf onError{};
  char problem[JMSG_LENGTH_MAX] = "";
};

} // namespace

std::unique_ptr<Reader> readJpeg(std::string_view file) { return std::make_unique<Jpeg>(file); }

} // namespace mlxcel::image
