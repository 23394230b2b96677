#include "runtime/engine/vision/PictureReader.h"

#include "runtime/engine/vision/TowerSource.h"
#include "runtime/image/DataUrl.h"
#include "runtime/image/Decode.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"
#include "runtime/text/Tokenizer.h"

#include <algorithm>
#include <mutex>

namespace mlxcel::engine {
namespace {

constexpr int64_t ScreenshotPixels = int64_t{2560} * 1600;

uint64_t digestOf(const image::Image &image) {
  const std::string_view bytes(reinterpret_cast<const char *>(image.bytes.data()),
                               image.bytes.size());
  const std::string digits = digest({std::to_string(image.size.width), bytes});
  return std::stoull(digits.substr(0, 2 * sizeof(uint64_t)), nullptr, 16);
}

int32_t tokenOf(std::string_view name, const text::Tokenizer &tokenizer) {
  const std::vector<int32_t> tokens = tokenizer.encode(name, false);
  if (tokens.size() != 1)
    fail("the model's tokenizer lacks {}, which stands for an image", name);
  return tokens.front();
}

} // namespace

size_t PictureReader::open(std::string_view url) {
  try {
    if (towerProblem.empty())
      tower.recipe();
  } catch (const Error &error) {
    towerProblem = error.what();
  }
  if (!towerProblem.empty())
    fail("{}", towerProblem);
  std::string bytes = image::fileIn(url);
  const image::Size size = image::sizeOf(bytes);
  files.push_back({std::move(bytes), size, PictureLayout(size, tower.recipe())});
  return files.size() - 1;
}

std::string_view PictureReader::mark() const { return tower.recipe().mark; }

std::string PictureReader::place(size_t number) {
  placed.push_back(number);
  return files.at(number).layout.text(tower.recipe());
}

void PictureReader::addTo(Prompt &prompt, const text::Tokenizer &tokenizer) const {
  if (placed.empty())
    return;
  if (std::ssize(placed) > MostImages)
    fail("a request has at most {} images, not {}", MostImages, placed.size());
  const PictureRecipe &recipe = tower.recipe();
  const int side = recipe.patch * recipe.block;
  for (const size_t number : placed) {
    const PictureLayout &layout = files[number].layout;
    prompt.pictures.insert(prompt.pictures.end(), layout.pictures(),
                           {.rows = layout.size.height / side,
                            .columns = layout.size.width / side,
                            .hasAxes = recipe.hasAxes,
                            .isSeenWhole = tower.isSeenWhole()});
  }
  const int32_t token = tokenOf(recipe.token, tokenizer);
  if (std::ranges::count(prompt.tokens, token) != std::ssize(prompt.pictures) ||
      prompt.tokens.back() == token)
    fail("the chat template writes {} where there is no image", recipe.token);

  auto mark = prompt.tokens.begin();
  for (Picture &picture : prompt.pictures) {
    mark = std::find(mark, prompt.tokens.end(), token);
    picture.first = int(mark - prompt.tokens.begin());
    const int more = picture.rows * picture.columns - 1;
    mark = prompt.tokens.insert(mark, more, token) + more + 1;
    for (int32_t &boundary : prompt.boundaries)
      boundary += boundary > picture.first ? more : 0;
  }
}

void PictureReader::withDecoded(size_t index, const std::function<void(image::Image)> &use) const
    try {
  const File &file = files[placed[index]];
  // A small file may decode to a gigabyte, so the large images of all requests take turns.
  static std::mutex large;
  std::unique_lock turn(large, std::defer_lock);
  if (file.size.pixels() > ScreenshotPixels)
    turn.lock();
  use(image::decode(file.bytes));
} catch (const Error &error) {
  fail("image {}: {}", index + 1, error.what());
}

void PictureReader::decode(std::span<Picture> pictures) const {
  int64_t total = 0;
  for (const size_t number : placed)
    total += files[number].size.pixels();
  if (total > MostPixelsTogether)
    fail("a request's images have at most {} million pixels in all, not {}",
         MostPixelsTogether / 1'000'000, total / 1'000'000);
  // Resizing so many takes seconds, which the report of a damaged one should not wait for.
  for (size_t index = 0; total > image::MostPixels && index < placed.size(); ++index)
    withDecoded(index, [](const image::Image &) {});
  auto picture = pictures.begin();
  for (size_t index = 0; index < placed.size(); ++index)
    withDecoded(index, [&](image::Image decoded) {
      for (image::Image &pixels :
           files[placed[index]].layout.cut(std::move(decoded), tower.recipe())) {
        picture->digest = digestOf(pixels);
        picture++->content = std::make_shared<Picture::Content>(std::move(pixels));
      }
    });
}

} // namespace mlxcel::engine
