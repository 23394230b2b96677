// The sizes at which a tower takes an image. No pixel is needed to know them.
#pragma once

#include "catalog/PictureRecipe.h"

#include <string>

namespace mlxcel::engine {

/// A larger image is scaled down to so many.
constexpr int MostPatches = 16384;

/// An image becomes pictures of one size: its tiles row by row, if it has any, and then itself.
struct PictureLayout {
  PictureLayout(image::Size stored, const PictureRecipe &recipe);

  int pictures() const { return int(tiles.pixels()) + 1; }
  /// With one `recipe.token` for each picture.
  std::string text(const PictureRecipe &recipe) const;
  std::vector<image::Image> cut(image::Image decoded, const PictureRecipe &recipe) const;

  image::Size scaled; // To which a tiled image is brought first, in its own proportions.
  image::Size tiles;  // How many, across and down.
  image::Size size;   // Of each picture: whole blocks.
};

/// The most that any picture has.
int mostPatchesOf(const PictureRecipe &recipe);

} // namespace mlxcel::engine
