// How a picture becomes a tower's patches, and what the language model reads in its place.
#pragma once

#include "runtime/image/Resize.h"

#include <array>
#include <string_view>

namespace mlxcel {

class Checkpoint;

struct PictureRecipe {
  int patch = 16; // The side of a patch, in pixels,
  int block = 1;  // and of the square of patches that makes one token.

  /// Without a `tile` a picture keeps its proportions, and is scaled only to bring its area between
  /// these. Where they are equal its sides are rounded down to whole blocks.
  int64_t leastPixels = 0, mostPixels = 0;
  /// The side of the square, if the tower takes nothing else. A picture is squeezed into one.
  int tile = 0;
  /// If above `tile`, the picture is also scaled to have this longer side, and cut into tiles.
  int tiledSide = 0;
  image::Filter filter = image::Filter::Bicubic;
  /// A channel's value, from 0 to 1, loses its mean and is divided by its deviation.
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F}, deviation{0.5F, 0.5F, 0.5F};
  void leaveColours() {
    mean.fill(0);
    deviation.fill(1);
  }

  /// The table that tells the tower where a patch lies.
  enum class Places : uint8_t {
    Stretched,   // A square of `tableSide`, which is stretched over the patches.
    Stacked,     // So many rows for the columns, and then as many for the rows.
    Interleaved, // The same, taking turns.
  };
  Places places = Places::Stretched;
  int tableSide = 0;

  /// What the chat template writes for an image. The model reads `opening`, `token` once for each
  /// block, and `closing`.
  std::string_view mark, opening, token, closing;
  /// Before a tile, with its row and column to fill in. Each row of them ends a line, and after an
  /// empty line comes the whole picture.
  std::string_view tileOpening;
  /// Whether its tokens take RoPE positions by row and column.
  bool hasAxes = false;
};

/// `tower` must hold one. An `Error` if its settings are unusable.
PictureRecipe pictureRecipeOf(const Checkpoint &tower);

} // namespace mlxcel
