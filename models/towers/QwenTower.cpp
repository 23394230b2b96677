// The tower of Qwen3-VL, Qwen3.5 and 3.6: a ViT on any number of patches, with RoPE by row and
// column, and an MLP that merges each block. Qwen3-VL also merges what some earlier layers give.
#include "models/layers/Rope.h"
#include "models/towers/Tower.h"

#include <fmt/core.h>

#include <cmath>

namespace mlxcel::models {
namespace {

constexpr Spelling Tensors[] = {
    {"patch_embed.proj", "patch_embd"},
    {"pos_embed", "position_embd"},
    {"norm1", "ln1"},
    {"norm2", "ln2"},
    {"attn.qkv", "attn_qkv"},
    {"attn.proj", "attn_out"},
    {"mlp.linear_fc1", "ffn_up"},
    {"mlp.linear_fc2", "ffn_down"},
    {"merger.norm", "post_ln"},
    {"merger.linear_fc1", "0"},
    {"merger.linear_fc2", "2"},
    {"norm", "norm"},
    {"linear_fc1", "fc1"},
    {"linear_fc2", "fc2"},
};

class QwenTower : public Tower {
public:
  explicit QwenTower(const Checkpoint &checkpoint)
      : Tower(checkpoint,
              {"model.visual.", "model.language_model.visual.", "visual.", "vision_tower."},
              Tensors),
        headSize(hiddenSize / config.size("num_attention_heads")) {
    for (const double layer : config.numbers("deepstack_visual_indexes"))
      if (layer < 0 || layer >= double(config.size("num_hidden_layers")))
        config.refuse("deepstack_visual_indexes", "numbers of the tower's layers");
    rope.headSize = headSize;
    for (const int axis : {1, 2})
      for (const double frequency : planarFrequencies(headSize, 10000)) {
        rope.frequencies.push_back(frequency);
        rope.axes.push_back(axis);
      }
  }

private:
  /// Gives the last layer's result, and beside it those of the layers that have mergers.
  Tensor encode(const Scope &tower, Tensor pixels) override {
    Tensor x = convolve(tower, "patch_embed.proj", pixels, config.size("temporal_patch_size", 2));
    x = x + place(tower, "pos_embed");
    std::vector<Tensor> results;
    for (int64_t index = 0; const Scope &w : layers(tower, "blocks")) {
      x = transform(w, x);
      if (deepMerger(tower, index++))
        results.push_back(x);
    }
    results.insert(results.begin(), layerNorm(tower, "merger.norm", x));
    return ir::concat(results);
  }

  Tensor transform(const Scope &w, Tensor x) {
    const auto [q, k, v] =
        w.linears("attn.qkv", {{hiddenSize}, {hiddenSize}, {hiddenSize}}, layerNorm(w, "norm1", x));
    const Tensor queries = rope.apply(q) * float(1 / std::sqrt(headSize));
    x = x + w.linear("attn.proj", hiddenSize, attend(queries, rope.apply(k), v, headSize));
    const Tensor wide =
        w.linear("mlp.linear_fc1", config.size("intermediate_size"), layerNorm(w, "norm2", x));
    return x + w.linear("mlp.linear_fc2", hiddenSize, activate(wide));
  }

  Tensor pool(const Scope &tower, Tensor block) const override {
    std::vector<Tensor> merged;
    const auto next = [&] {
      return sliceEach(block, block.width() / blockPatches, std::ssize(merged) * hiddenSize,
                       hiddenSize);
    };
    merged.push_back(merge(projector(tower, {tower.prefix()}), "merger.", next()));
    for (int64_t index = 0; index < config.size("num_hidden_layers"); ++index)
      if (const std::optional<Scope> w = deepMerger(tower, index))
        merged.push_back(merge(*w, "", layerNorm(*w, "norm", next())));
    return ir::concat(merged);
  }

  Tensor merge(const Scope &w, const std::string &name, Tensor x) const {
    return w.linear(name + "linear_fc2", modelSize,
                    gelu(w.linear(name + "linear_fc1", x.width(), x)));
  }

  /// A GGUF numbers them by their layers, and safetensors in turn.
  std::optional<Scope> deepMerger(const Scope &tower, int64_t layer) const {
    const std::vector<double> layers = config.numbers("deepstack_visual_indexes");
    const int64_t turn = std::ranges::find(layers, layer) - layers.begin();
    Scope w =
        tower.at(config.isGguf() ? fmt::format("v.deepstack.{}.", layer)
                                 : fmt::format("{}deepstack_merger_list.{}.", tower.prefix(), turn),
                 fmt::format("deepstack.{}.", layer));
    if (turn < std::ssize(layers) || w.has("norm"))
      return w;
    return {};
  }

  int64_t headSize;
  Rope rope;
};

} // namespace

std::unique_ptr<Tower> makeQwenTower(const Checkpoint &checkpoint) {
  return std::make_unique<QwenTower>(checkpoint);
}

} // namespace mlxcel::models
