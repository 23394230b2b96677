#include "runtime/image/Reader.h"
#include "runtime/support/Error.h"

#include <png.h>

#include <algorithm>

namespace mlxcel::image {
namespace {

/// By libpng's full interface: its simple one would change the values by the file's gamma.
class Png : public Reader {
public:
  explicit Png(std::string_view file) : file(file), unread(file) {
    png_set_read_fn(png, &unread, take);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    guarded([&] {
      // Only the chunks that make the pixels are read: compressed text could inflate to gigabytes.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png, info);
    });
  }

  Size size() const override {
    return {int(png_get_image_width(png, info)), int(png_get_image_height(png, info))};
  }

  /// It may follow the pixels, where libpng would find it only after decoding them.
  std::string_view exif() const override {
    constexpr size_t Signature = 8, Length = 4, Type = 4, Checksum = 4;
    for (size_t at = Signature; at + Length + Type <= file.size();) {
      const size_t bytes = png_get_uint_32(bytesOf(file) + at);
      if (file.substr(at + Length, Type) == "eXIf")
        return file.substr(at + Length + Type, bytes);
      at += Length + Type + bytes + Checksum;
    }
    return {};
  }

  Image decode() override {
    const auto [width, height] = size();
    std::vector<uint8_t> pixels(4 * size().pixels());
    guarded([&] {
      png_set_expand(png);
      png_set_scale_16(png);
      png_set_gray_to_rgb(png);
      png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
      for (int passes = png_set_interlace_handling(png); passes > 0; --passes)
        for (size_t y = 0; y < size_t(height); ++y)
          png_read_row(png, &pixels[4 * y * width], nullptr);
    });
    return onWhite(size(), pixels);
  }

private:
  struct Handles {
    ~Handles() { png_destroy_read_struct(&png, &info, nullptr); }
    png_structp png;
    png_infop info = png_create_info_struct(png);
  };

  static void take(png_structp png, png_bytep to, size_t count) {
    auto &unread = *static_cast<std::string_view *>(png_get_io_ptr(png));
    if (count > unread.size())
      png_error(png, "it ends early");
    std::copy_n(bytesOf(unread), count, to);
    unread.remove_prefix(count);
  }

  static void stop(png_structp png, png_const_charp message) {
    *static_cast<std::string *>(png_get_error_ptr(png)) = message;
    png_longjmp(png, 1);
  }

  /// libpng reports errors by a jump, so `calls` must own nothing.
  void guarded(const auto &calls) {
    if (setjmp(png_jmpbuf(png)))
      fail("the PNG is damaged or cut off: {}", problem);
    calls();
  }

  std::string_view file, unread;
  std::string problem;
  Handles handles{png_create_read_struct(PNG_LIBPNG_VER_STRING, &problem, stop,
                                         [](png_structp, png_const_charp /*warning*/) {})};
  png_structp png = handles.png;
  png_infop info = handles.info;
};

} // namespace

std::unique_ptr<Reader> readPng(std::string_view file) { return std::make_unique<Png>(file); }

} // namespace mlxcel::image
