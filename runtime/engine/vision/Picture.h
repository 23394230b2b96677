#pragma once

#include "kernels/common/Arguments.h"
#include "runtime/image/Image.h"

#include <memory>
#include <span>

namespace mlxcel::engine {

/// A picture in a prompt: a token for each of its blocks, row by row.
struct Picture {
  /// The choices of a request share it.
  struct Content {
    explicit Content(image::Image pixels) : pixels(std::move(pixels)) {}

    image::Image pixels; // At the size that the tower takes.
    /// Only the engine's thread has them, from the first piece that needs them to the last.
    std::vector<float> embeddings;
  };

  int first = 0; // Among the prompt's tokens.
  int rows = 0, columns = 0;
  bool hasAxes = false;     // As in `PictureRecipe`.
  bool isSeenWhole = false; // Each of its rows sees them all, so no piece may end within it.
  uint64_t digest = 0;
  std::shared_ptr<Content> content;

  int end() const { return first + rows * columns; }
};

/// The one that a cut at `position` would divide, though its rows see each other. Else null.
const Picture *wholePictureAround(std::span<const Picture> pictures, int position);

/// With axes a picture takes up as many RoPE positions as its longer side has blocks.
kernels::RopePosition ropePositionOf(std::span<const Picture> pictures, int position);

/// The tokens with a negative number, made from its content, for each of a picture's. Texts may
/// share state as far as these are equal.
std::vector<int32_t> identitiesOf(std::span<const int32_t> tokens,
                                  std::span<const Picture> pictures);

} // namespace mlxcel::engine
