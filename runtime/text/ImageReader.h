#pragma once

#include <string>
#include <string_view>

namespace mlxcel::text {

/// Takes one request's images, as `ChatTemplate::prompt` comes to them.
class ImageReader {
public:
  virtual ~ImageReader() = default;

  /// Gives a number for the image at `url`. An `Error` says why the model cannot have it.
  virtual size_t open(std::string_view url) = 0;
  /// What a template writes for an image. Asked only once one is open.
  virtual std::string_view mark() const = 0;
  /// Makes that image the prompt's next, and gives what the model reads in the mark's place.
  virtual std::string place(size_t number) = 0;
};

} // namespace mlxcel::text
