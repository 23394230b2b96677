#include "runtime/engine/vision/PictureLayout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace mlxcel::engine {
namespace {

using image::Size;

Size withinArea(Size size, const PictureRecipe &recipe) {
  const int side = recipe.patch * recipe.block;
  const int64_t most = int64_t{mostPatchesOf(recipe)} * recipe.patch * recipe.patch;
  const auto scaled = [&](int64_t pixels, double (*round)(double)) {
    const double factor = std::sqrt(double(pixels) / double(size.pixels()));
    // An image that is thinner than a block gives up its proportions.
    const auto sideOf = [&](int length) {
      const int64_t mostBlocks = most / side / side;
      return side * int(std::clamp(round(length * factor / side), 1.0, double(mostBlocks)));
    };
    return Size{sideOf(size.width), sideOf(size.height)};
  };
  Size fitted = scaled(size.pixels(), std::nearbyint);
  if (fitted.pixels() < recipe.leastPixels)
    fitted = scaled(recipe.leastPixels, std::ceil);
  return fitted.pixels() > most || recipe.leastPixels >= most ? scaled(most, std::floor) : fitted;
}

/// The shorter side is cut to a whole number, and then rounded up to a multiple of `unit`.
Size withLongerSide(Size size, int longer, int unit) {
  const double proportion = double(size.width) / size.height;
  const bool isWide = size.width >= size.height;
  const int cut = std::max(int(isWide ? longer / proportion : longer * proportion), 1);
  const int shorter = (cut + unit - 1) / unit * unit;
  return isWide ? Size{longer, shorter} : Size{shorter, longer};
}

} // namespace

int mostPatchesOf(const PictureRecipe &recipe) {
  const int64_t area = int64_t{recipe.patch} * recipe.patch, block = recipe.block;
  if (recipe.tile)
    return int(recipe.tile * int64_t{recipe.tile} / area);
  return int(std::clamp<int64_t>(recipe.mostPixels / area, block * block, MostPatches));
}

PictureLayout::PictureLayout(Size stored, const PictureRecipe &recipe)
    : scaled(recipe.tiledSide ? withLongerSide(stored, recipe.tiledSide, 2) : stored),
      size(recipe.tile ? Size{recipe.tile, recipe.tile} : withinArea(stored, recipe)) {
  if (const int tile = recipe.tile; recipe.tiledSide > tile) {
    const Size whole = withLongerSide(scaled, (recipe.tiledSide + tile - 1) / tile * tile, tile);
    tiles = {whole.width / tile, whole.height / tile};
  }
}

std::string PictureLayout::text(const PictureRecipe &recipe) const {
  std::string text;
  for (int row = 1; row <= tiles.height; ++row) {
    for (int column = 1; column <= tiles.width; ++column)
      text += fmt::format(fmt::runtime(recipe.tileOpening), row, column).append(recipe.token);
    text += row < tiles.height ? "\n" : "\n\n";
  }
  return text.append(recipe.opening).append(recipe.token).append(recipe.closing);
}

std::vector<image::Image> PictureLayout::cut(image::Image decoded,
                                             const PictureRecipe &recipe) const {
  image::Image whole = resize(std::move(decoded), scaled, recipe.filter);
  std::vector<image::Image> all;
  if (tiles.pixels())
    whole = resize(std::move(whole), {tiles.width * size.width, tiles.height * size.height},
                   recipe.filter);
  for (int row = 0; row < tiles.height; ++row)
    for (int column = 0; column < tiles.width; ++column)
      all.push_back(crop(whole, column * size.width, row * size.height, size));
  all.push_back(resize(std::move(whole), size, recipe.filter));
  return all;
}

} // namespace mlxcel::engine
