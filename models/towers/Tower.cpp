#include "models/towers/Tower.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Vision.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace mlxcel::models {
namespace {

constexpr int64_t Channels = image::Image::Channels;

constexpr Spelling Keys[] = {
    {"hidden_size", "vision.embedding_length", "mm_embed_dim"},
    {"intermediate_size", "vision.feed_forward_length"},
    {"num_hidden_layers", "vision.block_count", "depth"},
    {"num_attention_heads", "vision.attention.head_count", "num_heads"},
    {"rms_norm_eps", "vision.attention.layer_norm_epsilon", "layer_norm_eps"},
};

bool hasPrefix(const Checkpoint &checkpoint, std::string_view prefix) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const TensorInfo &tensor) {
    return tensor.name.starts_with(prefix);
  });
}

std::string findPrefix(const Checkpoint &checkpoint,
                       std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes)
    if (hasPrefix(checkpoint, prefix))
      return std::string(prefix);
  return std::string(*prefixes.begin());
}

} // namespace

Tower::Tower(const Checkpoint &checkpoint, std::initializer_list<std::string_view> prefixes,
             std::span<const Spelling> tensors)
    : checkpoint(checkpoint), recipe(pictureRecipeOf(checkpoint)),
      config(checkpoint.isGguf() ? Config(checkpoint, Keys)
                                 : Config(checkpoint, Keys).only("vision_config")),
      hiddenSize(config.size("hidden_size")), blockPatches(int64_t{recipe.block} * recipe.block),
      modelSize(checkpoint.isGguf() ? config.size("vision.projection_dim")
                                    : Config(checkpoint, {}).size("hidden_size")),
      prefix(checkpoint.isGguf() ? "v." : findPrefix(checkpoint, prefixes)), tensors(tensors) {}

Scope Tower::scope(ir::Builder &builder) const {
  return Scope(builder, checkpoint, 0, config, tensors).at(prefix, "");
}

void Tower::build(IrModule &module) {
  int64_t width = 0;
  {
    ir::Builder builder(module, EncodeEntry);
    builder.setProperty(BlockPatchesProperty, blockPatches);
    const Tensor pixels = builder.input(PixelsBuffer, Channels * recipe.patch * recipe.patch);
    const Tensor patches = encode(scope(builder), pixels);
    builder.output(PatchesBuffer, patches);
    width = patches.width();
  }
  ir::Builder builder(module, PoolEntry);
  const Tensor block = builder.input(BlocksBuffer, blockPatches * width);
  builder.output(EmbeddingsBuffer, pool(scope(builder), block));
}

Scope Tower::projector(const Scope &tower, std::initializer_list<std::string_view> prefixes) const {
  return tower.at(checkpoint.isGguf() ? "mm." : findPrefix(checkpoint, prefixes), "");
}

std::vector<Scope> Tower::layers(const Scope &tower, std::string_view list) const {
  const auto prefixOf = [&](int64_t index) {
    return fmt::format("{}{}.{}.", prefix, checkpoint.isGguf() ? "blk" : list, index);
  };
  std::vector<Scope> all;
  while (hasPrefix(checkpoint, prefixOf(std::ssize(all))))
    all.push_back(tower.at(prefixOf(std::ssize(all)), fmt::format("layers.{}.", all.size())));
  if (config.size("num_hidden_layers", std::ssize(all)) != std::ssize(all))
    config.refuse("num_hidden_layers", fmt::format("{}, as the tower has", all.size()));
  return all;
}

Tensor Tower::convolve(const Scope &tower, std::string_view name, Tensor pixels,
                       int64_t frames) const {
  const int64_t side = recipe.patch;
  tower.locate(name);
  const auto product = [&](std::string_view weights, const std::vector<int64_t> &shape, Tensor x) {
    return matmul(tower.filters(weights, shape), x);
  };
  Tensor x;
  if (tower.get(name).columns() == Channels) // As MLX keeps them.
    x = product(name, {hiddenSize, frames, side, side, Channels},
                tile(channelsLast(pixels), frames));
  else if (!checkpoint.isGguf())
    x = product(name, {hiddenSize, Channels, frames, side, side},
                repeatEach(pixels, frames, side * side));
  else // A GGUF has a tensor for each frame.
    for (int64_t frame = 0; frame < frames; ++frame) {
      const Tensor own = product(frame ? fmt::format("patch_embd.weight.{}", frame) : "patch_embd",
                                 {hiddenSize, Channels, side, side}, pixels);
      x = frame ? x + own : own;
    }
  return tower.addBias(name, x);
}

Tensor Tower::channelsLast(Tensor pixels) const {
  const int64_t area = pixels.width() / Channels;
  return ir::concat(
      {slice(pixels, 0, area), slice(pixels, area, area), slice(pixels, 2 * area, area)}, area);
}

Tensor Tower::place(const Scope &tower, std::string_view table) const {
  using enum PictureRecipe::Places;
  const int64_t side = recipe.tableSide, count = recipe.places == Stretched ? 4 : 2;
  tower.locate(table);
  const ir::Weight all = recipe.places == Stretched ? tower.matrix(table, side * side, hiddenSize)
                         : recipe.places == Stacked ? tower.allRows(table, {2, side, hiddenSize})
                                                    : tower.allRows(table, {side, 2, hiddenSize});
  const Tensor rows = gather(all, tower.builder().inputIds(PlaceIdsBuffer, count));
  const Tensor weights = tower.builder().input(PlaceWeightsBuffer, count);
  Tensor total;
  for (int64_t index = 0; index < count; ++index) {
    const Tensor term = slice(rows, index * hiddenSize, hiddenSize) * slice(weights, index, 1);
    total = index ? total + term : term;
  }
  return total;
}

Tensor Tower::attend(Tensor queries, Tensor keys, Tensor values, int64_t headSize) {
  if (!cache)
    cache = keys.builder->cache("cache", keys.width() / headSize, headSize);
  return attention(queries, keys, values, cache);
}

Tensor Tower::average(Tensor block) const {
  Tensor total = slice(block, 0, hiddenSize);
  for (int64_t patch = 1; patch < blockPatches; ++patch)
    total = total + slice(block, patch * hiddenSize, hiddenSize);
  return total * (1.0F / float(blockPatches));
}

Tensor Tower::activate(Tensor x) const {
  constexpr const char *Usual = "gelu_pytorch_tanh";
  if (config.text("hidden_act", Usual) != Usual)
    config.refuse("hidden_act", Usual);
  return geluTanh(x);
}

std::vector<double> Tower::planarFrequencies(int64_t size, double base) const {
  if (size < 4 || size % 4)
    config.refuse("hidden_size", "heads whose size is a multiple of 4");
  std::vector<double> frequencies(size / 4);
  for (int64_t pair = 0; pair < size / 4; ++pair)
    frequencies[pair] = std::pow(base, -4.0 * double(pair) / double(size));
  return frequencies;
}

Tensor layerNorm(const Scope &w, std::string_view name, Tensor x, int64_t span) {
  w.locate(name);
  const int64_t run = span ? span : x.width();
  return w.norm(name, x - sum(x, run) * (1.0F / float(run)), span);
}

} // namespace mlxcel::models
