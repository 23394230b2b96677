// An mmproj file leaves out most of a processor's settings, and so may a folder. The fallbacks here
// are those of the published models.
#include "catalog/PictureRecipe.h"

#include "catalog/Towers.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace mlxcel {
namespace {

constexpr int LargestPatch = 64, LargestBlock = 16, LargestSide = 1 << 13, LargestTable = 1 << 20;

bool isFinite(const Json &value) { return value.is_number() && std::isfinite(value.get<double>()); }

Json processorOf(const Checkpoint &tower) {
  if (tower.isGguf())
    return {};
  const Json combined = readOptionalJson(tower.path() / "processor_config.json");
  const Json &own = jsonMember(combined, "image_processor");
  return own.is_object() ? own : readOptionalJson(tower.path() / "preprocessor_config.json");
}

class TowerSettings {
public:
  using Paths = std::initializer_list<const char *>;

  explicit TowerSettings(const Checkpoint &tower) : tower(tower), all(tower.config()) {
    const Json &processor = all["processor"] = processorOf(tower);
    if (!processor.is_object() && !processor.is_null())
      refuse("/preprocessor_config.json", "a JSON object");
  }

  /// The first that is there of `paths`, which are JSON pointers into the config.
  int integer(Paths paths, int most, std::optional<int> fallback = {}) const {
    const auto [path, value] = find(paths);
    if (value.is_null() && fallback)
      return *fallback;
    if (!isFinite(value) || value < 1 || value > most || value != std::floor(value.get<double>()))
      refuse(path, fmt::format("a whole number from 1 to {}", most));
    return value;
  }

  int patch() const {
    return integer({"/vision_config/patch_size", "/clip.vision.patch_size"}, LargestPatch);
  }

  int imageSide() const {
    return integer({"/vision_config/image_size", "/clip.vision.image_size"}, LargestSide);
  }

  void readChannels(Paths paths, std::array<float, 3> &channels) const {
    const auto [path, values] = find(paths);
    if (values.is_array() && values.size() == channels.size() &&
        std::ranges::all_of(values, isFinite))
      channels = values;
    else if (!values.is_null())
      refuse(path, "three numbers");
  }

  void readColours(PictureRecipe &recipe) const {
    readChannels({"/processor/image_mean", "/clip.vision.image_mean"}, recipe.mean);
    readChannels({"/processor/image_std", "/clip.vision.image_std"}, recipe.deviation);
    if (std::ranges::min(recipe.deviation) <= 0)
      refuse("/image_std", "above 0");
    if (isOff("/processor/do_normalize"))
      recipe.leaveColours();
  }

  bool isOff(const char *path) const { return find({path}).second == false; }

  [[noreturn]] void refuse(std::string_view path, std::string_view expected) const {
    fail("{}: the setting {} for images must be {}", tower.path().string(), path.substr(1),
         expected);
  }

  const Checkpoint &tower;

private:
  std::pair<const char *, Json> find(Paths paths) const {
    for (const char *path : paths)
      if (const Json::json_pointer pointer(path); all.contains(pointer) && !all[pointer].is_null())
        return {path, all[pointer]};
    return {tower.isGguf() ? *std::rbegin(paths) : *paths.begin(), nullptr};
  }

  Json all;
};

PictureRecipe qwenRecipe(const TowerSettings &settings) {
  PictureRecipe recipe{
      .patch = settings.patch(),
      .block =
          settings.integer({"/vision_config/spatial_merge_size", "/clip.vision.spatial_merge_size"},
                           LargestBlock, 2),
      .leastPixels = settings.integer({"/processor/min_pixels", "/processor/size/shortest_edge"},
                                      INT32_MAX, 1 << 16),
      .mostPixels = settings.integer({"/processor/max_pixels", "/processor/size/longest_edge"},
                                     INT32_MAX, 1 << 24),
      .mark = "<|vision_start|><|image_pad|><|vision_end|>",
      .opening = "<|vision_start|>",
      .token = "<|image_pad|>",
      .closing = "<|vision_end|>",
      .hasAxes = true};
  recipe.tableSide = settings.tower.isGguf()
                         ? settings.imageSide() / recipe.patch
                         : int(std::sqrt(settings.integer(
                               {"/vision_config/num_position_embeddings"}, LargestTable)));
  settings.readColours(recipe);
  return recipe;
}

/// What SigLIP's towers share.
PictureRecipe squareRecipe(const TowerSettings &settings, int block) {
  PictureRecipe recipe{.patch = settings.patch(), .block = block, .tile = settings.imageSide()};
  recipe.tableSide = recipe.tile / recipe.patch;
  if (block < 1 || recipe.tile % (recipe.patch * block))
    settings.refuse("/image_size", "a whole number of blocks of patches");
  settings.readColours(recipe);
  return recipe;
}

PictureRecipe gemma3Recipe(const TowerSettings &settings) {
  const bool isGguf = settings.tower.isGguf();
  const int side = int(std::sqrt(settings.integer({"/mm_tokens_per_image"}, LargestTable, 256)));
  PictureRecipe recipe = squareRecipe(
      settings, isGguf ? settings.integer({"/clip.vision.projector.scale_factor"}, LargestBlock, 4)
                       : settings.imageSide() / settings.patch() / side);
  recipe.filter = image::Filter::Bilinear;
  recipe.mark = "<start_of_image>";
  recipe.opening = "\n\n<start_of_image>";
  // A GGUF's vocabulary ends before the proper token, whose embedding is never read anyway.
  recipe.token = isGguf ? "<pad>" : "<image_soft_token>";
  recipe.closing = "<end_of_image>\n\n";
  return recipe;
}

PictureRecipe idefics3Recipe(const TowerSettings &settings) {
  PictureRecipe recipe = squareRecipe(
      settings,
      settings.integer({"/scale_factor", "/clip.vision.projector.scale_factor"}, LargestBlock, 2));
  // The vocabulary numbers no more rows and columns.
  constexpr int MostTilesAcross = 6;
  if (!settings.isOff("/processor/do_image_splitting"))
    recipe.tiledSide =
        settings.integer({"/processor/size/longest_edge", "/clip.vision.preproc_image_size"},
                         MostTilesAcross * recipe.tile, 4 * recipe.tile);
  recipe.filter = image::Filter::Lanczos;
  recipe.mark = recipe.token = "<image>";
  recipe.opening = "<fake_token_around_image><global-img>";
  recipe.closing = "<fake_token_around_image>";
  recipe.tileOpening = "<fake_token_around_image><row_{}_col_{}>";
  return recipe;
}

PictureRecipe gemma4Recipe(const TowerSettings &settings) {
  // A picture's rows take the padding's row of the per-layer table, and a gather gives them row 0.
  const Json &text = jsonMember(settings.tower.config(), "text_config");
  if (const Json &padding = jsonMember(text, "pad_token_id");
      !padding.is_null() && padding != 0 && jsonMember(text, "hidden_size_per_layer_input") != 0)
    settings.refuse("/text_config/pad_token_id", "0");
  const int patch = settings.patch();
  const int block = settings.integer(
      {"/vision_config/pooling_kernel_size", "/clip.vision.projector.scale_factor"}, LargestBlock,
      3);
  const int64_t pixels = int64_t{settings.integer({"/processor/max_soft_tokens"}, 1 << 16, 280)} *
                         patch * block * patch * block;
  const TensorInfo *table = settings.tower.find("v.position_embd.weight");
  return {.patch = patch,
          .block = block,
          .leastPixels = pixels,
          .mostPixels = pixels,
          .places = PictureRecipe::Places::Stacked,
          .tableSide = table ? int(table->rows() / 2)
                             : settings.integer({"/vision_config/position_embedding_size",
                                                 "/vision_config/mm_posemb_size"},
                                                LargestTable),
          .mark = "<|image|>",
          .opening = "<|image>",
          .token = "<|image|>",
          .closing = "<image|>"};
}

/// It has no layers, so a whole block is one patch.
PictureRecipe gemma4UnifiedRecipe(const TowerSettings &settings) {
  PictureRecipe recipe = gemma4Recipe(settings);
  recipe.patch *= std::exchange(recipe.block, 1);
  recipe.leaveColours();
  if (!settings.tower.isGguf())
    recipe.places = PictureRecipe::Places::Interleaved;
  return recipe;
}

} // namespace

PictureRecipe pictureRecipeOf(const Checkpoint &tower) {
  const std::optional<TowerKind> kind = towerOf(tower);
  if (!kind)
    fail("{} holds no vision tower", tower.path().string());
  // In the order of `TowerKind`.
  constexpr std::array Readers{qwenRecipe, gemma3Recipe, gemma4Recipe, gemma4UnifiedRecipe,
                               idefics3Recipe};
  return Readers[size_t(*kind)](TowerSettings(tower));
}

} // namespace mlxcel
