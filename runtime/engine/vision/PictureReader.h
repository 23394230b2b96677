#pragma once

#include "runtime/engine/PrefillPlan.h"
#include "runtime/engine/vision/PictureLayout.h"
#include "runtime/text/ImageReader.h"

#include <functional>

namespace mlxcel::text {
class Tokenizer;
} // namespace mlxcel::text

namespace mlxcel::engine {

class TowerSource;

// docs/images.md states these.
constexpr int MostImages = 256;
constexpr int64_t MostPixelsTogether = 384'000'000;

/// Makes one request's images the pictures of its prompt.
class PictureReader : public text::ImageReader {
public:
  explicit PictureReader(TowerSource &tower) : tower(tower) {}

  size_t open(std::string_view url) override;
  std::string_view mark() const override;
  std::string place(size_t number) override;

  /// For the prompt that has the placed texts. Gives it its pictures, as yet with no content, and
  /// repeats each one's token for its blocks.
  void addTo(Prompt &prompt, const text::Tokenizer &tokenizer) const;
  /// Gives those pictures their content. No pixel is decoded unless all fit the limits.
  void decode(std::span<Picture> pictures) const;

private:
  struct File {
    std::string bytes;
    image::Size size;
    PictureLayout layout;
  };

  /// `index` counts the placed images.
  void withDecoded(size_t index, const std::function<void(image::Image)> &use) const;

  TowerSource &tower;
  std::string towerProblem; // So that a download is tried once, and not for each image.
  std::vector<File> files;
  std::vector<size_t> placed;
};

} // namespace mlxcel::engine
