#include "runtime/engine/vision/Tower.h"

#include <algorithm>
#include <numeric>

namespace mlxcel::engine {
namespace {

using image::Image;

/// As floats, so many stay in the cache on their way to the device.
constexpr int PatchesAtOnce = 128;

struct Patch {
  int row, column;
};

/// Block by block.
std::vector<Patch> patchesOf(image::Size grid, int block) {
  std::vector<Patch> patches;
  for (int top = 0; top < grid.height; top += block)
    for (int left = 0; left < grid.width; left += block)
      for (int index = 0; index < block * block; ++index)
        patches.push_back({top + index / block, left + index % block});
  return patches;
}

std::vector<float> pixelsOf(const Image &picture, std::span<const Patch> patches,
                            const PictureRecipe &recipe) {
  std::array<std::array<float, 256>, Image::Channels> values{};
  for (int channel = 0; channel < Image::Channels; ++channel)
    for (int byte = 0; byte < 256; ++byte)
      values[channel][byte] =
          (float(byte) / 255 - recipe.mean[channel]) / recipe.deviation[channel];

  const int side = recipe.patch;
  std::vector<float> pixels(patches.size() * Image::Channels * side * side);
  auto next = pixels.begin();
  for (const auto [row, column] : patches)
    for (int channel = 0; channel < Image::Channels; ++channel)
      for (int y = row * side; y < (row + 1) * side; ++y) {
        const uint8_t *bytes = picture.at(column * side, y) + channel;
        for (int x = 0; x < side; ++x, bytes += Image::Channels)
          *next++ = values[channel][*bytes];
      }
  return pixels;
}

struct Places {
  std::vector<int> ids;
  std::vector<float> weights;
};

Places placesOf(std::span<const Patch> patches, image::Size grid, const PictureRecipe &recipe) {
  const int side = recipe.tableSide;
  Places places;
  const auto add = [&](int id, double weight) {
    places.ids.push_back(id);
    places.weights.push_back(float(weight));
  };
  for (const auto [row, column] : patches) {
    if (recipe.places != PictureRecipe::Places::Stretched) {
      const bool isStacked = recipe.places == PictureRecipe::Places::Stacked;
      const int across = std::min(column, side - 1), down = std::min(row, side - 1);
      add(isStacked ? across : 2 * across, 1);
      add(isStacked ? side + down : 2 * down + 1, 1);
      continue;
    }
    // Bilinear, with corners on corners.
    const double y = double(row) * (side - 1) / std::max(grid.height - 1, 1);
    const double x = double(column) * (side - 1) / std::max(grid.width - 1, 1);
    for (const int top : {int(y), int(y) + 1})
      for (const int left : {int(x), int(x) + 1})
        add(std::min(top, side - 1) * side + std::min(left, side - 1),
            (1 - std::abs(y - top)) * (1 - std::abs(x - left)));
  }
  return places;
}

} // namespace

void Tower::load(int patches) {
  backEnd.reset();
  checkpoint = &files.checkpoint();
  plan = &files.planFor(patches);
  const int rows = plan->target.prefillRows;
  const Capacity capacity{.context = rows, .pages = kernels::blocksOf(rows)};
  std::unique_ptr<Executor> loaded = device.load(*plan, {&checkpoint, 1}, capacity);
  for (int index = 0; index < std::ssize(plan->buffers); ++index)
    if (const Buffer &buffer = plan->buffers[index];
        buffer.isPaged() && !loaded->commit(index, buffer.totalBytes(capacity)))
      fail("there is no memory for a picture of {} patches", patches);
  std::vector<int> pages(capacity.pages);
  std::iota(pages.begin(), pages.end(), 0);
  if (const int table = plan->findBuffer(Buffer::Role::PageTable); table >= 0)
    loaded->write({table}, std::as_bytes(std::span(pages)));
  backEnd = std::move(loaded);
}

template <typename T>
void Tower::give(const char *buffer, const std::vector<T> &values, size_t firstRow) {
  const int index = plan->findBuffer(buffer);
  backEnd->write({index, firstRow * plan->buffers[index].rowBytes},
                 std::as_bytes(std::span(values)));
}

std::vector<float> Tower::encode(const Image &picture) {
  const PictureRecipe &recipe = files.recipe();
  const image::Size grid{picture.size.width / recipe.patch, picture.size.height / recipe.patch};
  const std::vector<Patch> patches = patchesOf(grid, recipe.block);
  const int count = int(patches.size()), blocks = count / (recipe.block * recipe.block);
  if (!backEnd || !plan->find(Entry::Kind::Encode, Mode::Prefill, count))
    load(count);

  const Places places = placesOf(patches, grid, recipe);
  for (int first = 0; first < count; first += PatchesAtOnce) {
    const std::span some =
        std::span(patches).subspan(first, std::min(PatchesAtOnce, count - first));
    give(PixelsBuffer, pixelsOf(picture, some, recipe), first);
  }
  give(PlaceIdsBuffer, places.ids);
  give(PlaceWeightsBuffer, places.weights);
  StepBuilder piece;
  piece.add({}, std::vector<int32_t>(count)).seeingUpTo(count);
  for (int index = 0; index < count; ++index)
    piece.placing(index, {{0, patches[index].row, patches[index].column}});
  backEnd->submit(*plan->find(Entry::Kind::Encode, Mode::Prefill, count), piece.step());

  const int encoded = plan->findBuffer(PatchesBuffer), pooled = plan->findBuffer(EmbeddingsBuffer);
  backEnd->copy({plan->findBuffer(BlocksBuffer)}, {encoded},
                count * plan->buffers[encoded].rowBytes);
  backEnd->submit(*plan->find(Entry::Kind::Pool, Mode::Prefill, blocks),
                  StepBuilder().add({}, std::vector<int32_t>(blocks)).step());
  std::vector<float> embeddings(blocks * plan->buffers[pooled].rowBytes / sizeof(float));
  backEnd->read({pooled}, std::as_writable_bytes(std::span(embeddings)));
  return embeddings;
}

} // namespace mlxcel::engine
