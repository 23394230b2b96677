// Gemma 4's towers. Most have layers like the text's, on any number of patches, with RoPE by column
// and row. The unified 12B has none, and projects each block's pixels.
#include "models/towers/Tower.h"

#include <cmath>

namespace mlxcel::models {
namespace {

constexpr Spelling Tensors[] = {
    {"patch_embedder.input_proj", "patch_embd"},
    {"patch_embedder.position_embedding_table", "position_embd"},
    {"input_layernorm", "ln1"},
    {"post_attention_layernorm", "attn_post_norm"},
    {"pre_feedforward_layernorm", "ln2"},
    {"post_feedforward_layernorm", "ffn_post_norm"},
    {"self_attn.o_proj", "attn_out"},
    {"patch_ln1", "patch_norm.1"},
    {"patch_dense", "patch_embd"},
    {"patch_ln2", "patch_norm.2"},
    {"pos_embedding", "position_embd"},
    {"pos_norm", "patch_norm.3"},
    {"embedding_projection", "input_projection"},
};

class Gemma4Base : public Tower {
public:
  Gemma4Base(const Checkpoint &checkpoint, std::initializer_list<std::string_view> prefixes)
      : Tower(checkpoint, prefixes, Tensors) {}

protected:
  Tensor project(const Scope &tower, Tensor x) const {
    return projector(tower, {"model.embed_vision.", "embed_vision."})
        .linear("embedding_projection", modelSize, rmsNorm(x, tower.epsilon));
  }
};

class Gemma4Tower : public Gemma4Base {
public:
  explicit Gemma4Tower(const Checkpoint &checkpoint)
      : Gemma4Base(checkpoint, {"model.vision_tower.", "vision_tower."}),
        heads(config.size("num_attention_heads")),
        headSize(config.size("head_dim", hiddenSize / heads)) {
    const double base = config.with("rope_parameters").number("rope_theta", 100);
    for (const float axis : {2.0F, 1.0F})
      for (const double sign : {-1, 1})
        for (const double frequency : planarFrequencies(headSize, base)) {
          frequencies.push_back(float(sign * frequency));
          axes.push_back(axis);
        }
  }

private:
  Tensor encode(const Scope &tower, Tensor pixels) override {
    constexpr const char *Input = "patch_embedder.input_proj";
    Tensor x = config.isGguf() ? convolve(tower, Input, pixels)
                               : tower.linear(Input, hiddenSize, channelsLast(pixels));
    x = x + place(tower, "patch_embedder.position_embedding_table");
    for (const Scope &w : layers(tower, "encoder.layers")) {
      x = x + w.norm("post_attention_layernorm", selfAttention(w, w.norm("input_layernorm", x)));
      x = x + w.norm("post_feedforward_layernorm",
                     feedForward(w, w.norm("pre_feedforward_layernorm", x)));
    }
    return x;
  }

  Tensor selfAttention(const Scope &w, Tensor x) {
    const auto turned = [&](std::string_view norm, Tensor projected) {
      const Tensor normed = w.norm(norm, projected, headSize);
      const Tensor table = w.builder().constant(frequencies);
      return rope(normed, table, headSize / 4, 0, w.builder().constant(axes));
    };
    const int64_t kvWidth = config.size("num_key_value_heads", heads) * headSize;
    const Tensor q = clipped(w, "self_attn.q_proj", heads * headSize, x),
                 k = clipped(w, "self_attn.k_proj", kvWidth, x),
                 v = clipped(w, "self_attn.v_proj", kvWidth, x);
    const Tensor queries = turned("self_attn.q_norm", q), keys = turned("self_attn.k_norm", k);
    return clipped(w, "self_attn.o_proj", hiddenSize,
                   attend(queries, keys, rmsNorm(v, w.epsilon, headSize), headSize));
  }

  Tensor feedForward(const Scope &w, Tensor x) const {
    const int64_t width = config.size("intermediate_size");
    const Tensor gate = activate(clipped(w, "mlp.gate_proj", width, x));
    return clipped(w, "mlp.down_proj", hiddenSize, gate * clipped(w, "mlp.up_proj", width, x));
  }

  /// The small models clamp what goes into each matrix, and what comes out.
  Tensor clipped(const Scope &w, std::string_view name, int64_t rows, Tensor x) const {
    const Spelling spelling = spellTensor(name, Tensors);
    const std::string own(config.isGguf() ? spelling.gguf : spelling.name);
    const auto clip = [&](const std::string &side, Tensor values) {
      if (!w.has(side + "_min"))
        return values;
      const Tensor low = w.parameter(side + "_min", {1});
      return clamp(values, low, w.parameter(side + "_max", {1}));
    };
    const std::string matrix = config.isGguf() ? own : own + ".linear";
    return clip(own + ".output", w.linear(matrix, rows, clip(own + ".input", x)));
  }

  Tensor pool(const Scope &tower, Tensor block) const override {
    Tensor x = average(block) * float(std::sqrt(hiddenSize));
    if (tower.has("std_bias")) {
      x = x - tower.parameter("std_bias", {hiddenSize});
      x = x * tower.parameter("std_scale", {hiddenSize});
    }
    return project(tower, x);
  }

  int64_t heads, headSize;
  std::vector<float> frequencies, axes; // For each column of a head.
};

class Gemma4UnifiedTower : public Gemma4Base {
public:
  explicit Gemma4UnifiedTower(const Checkpoint &checkpoint)
      : Gemma4Base(checkpoint, {"model.vision_embedder.", "vision_embedder."}) {}

private:
  Tensor encode(const Scope &tower, Tensor pixels) override {
    Scope w = tower;
    w.epsilon = 1e-5F; // PyTorch's own, which no config states.
    Tensor x = layerNorm(w, "patch_ln1", config.isGguf() ? pixels : channelsLast(pixels));
    x = layerNorm(w, "patch_ln2", w.linear("patch_dense", hiddenSize, x));
    return layerNorm(w, "pos_norm", x + place(w, "pos_embedding"));
  }

  Tensor pool(const Scope &tower, Tensor block) const override { return project(tower, block); }
};

} // namespace

std::unique_ptr<Tower> makeGemma4Tower(const Checkpoint &checkpoint) {
  return std::make_unique<Gemma4Tower>(checkpoint);
}

std::unique_ptr<Tower> makeGemma4UnifiedTower(const Checkpoint &checkpoint) {
  return std::make_unique<Gemma4UnifiedTower>(checkpoint);
}

} // namespace mlxcel::models
