// SigLIP, a plain ViT on one square, and the ways in which Gemma 3 and Idefics3 pool its patches.
#include "models/towers/Tower.h"
#include "runtime/checkpoint/Checkpoint.h"

#include <cmath>

namespace mlxcel::models {
namespace {

constexpr Spelling Tensors[] = {
    {"embeddings.patch_embedding", "patch_embd"},
    {"embeddings.position_embedding", "position_embd"},
    {"layer_norm1", "ln1"},
    {"layer_norm2", "ln2"},
    {"self_attn.out_proj", "attn_out"},
    {"mlp.fc1", "ffn_up"},
    {"mlp.fc2", "ffn_down"},
    {"post_layernorm", "post_ln"},
    {"mm_soft_emb_norm", "soft_emb_norm"},
    {"mm_input_projection_weight", "input_projection"},
    {"modality_projection.proj", "model.fc"},
};

class Siglip : public Tower {
public:
  explicit Siglip(const Checkpoint &checkpoint)
      : Tower(checkpoint,
              {"vision_tower.vision_model.", "model.vision_tower.vision_model.",
               "model.vision_tower.", "vision_tower.", "model.vision_model.", "vision_model."},
              Tensors),
        headSize(hiddenSize / config.size("num_attention_heads", 12)) {}

private:
  Tensor encode(const Scope &tower, Tensor pixels) override {
    Tensor x = convolve(tower, "embeddings.patch_embedding", pixels);
    x = x + place(tower, "embeddings.position_embedding");
    for (const Scope &w : layers(tower, "encoder.layers")) {
      x = x + selfAttention(w, layerNorm(w, "layer_norm1", x));
      x = x + feedForward(w, layerNorm(w, "layer_norm2", x));
    }
    return layerNorm(tower, "post_layernorm", x);
  }

  Tensor selfAttention(const Scope &w, Tensor x) {
    const auto [q, k, v] = w.linears("self_attn.qkv_proj",
                                     {{hiddenSize, "self_attn.q_proj"},
                                      {hiddenSize, "self_attn.k_proj"},
                                      {hiddenSize, "self_attn.v_proj"}},
                                     x);
    return w.linear("self_attn.out_proj", hiddenSize,
                    attend(q * float(1 / std::sqrt(headSize)), k, v, headSize));
  }

  Tensor feedForward(const Scope &w, Tensor x) const {
    const char *up = "mlp.fc1", *down = "mlp.fc2";
    // Older mmproj files, which are still the published ones, have the two names swapped.
    if (w.get(up).columns() != hiddenSize)
      std::swap(up, down);
    return w.linear(down, hiddenSize, activate(w.linear(up, w.get(up).rows(), x)));
  }

  int64_t headSize;
};

class Gemma3Tower : public Siglip {
  using Siglip::Siglip;

  Tensor pool(const Scope &tower, Tensor block) const override {
    Scope w = projector(tower, {"multi_modal_projector.", "model.multi_modal_projector."});
    w.shiftedNorms = !config.isGguf();
    const Tensor x = w.norm("mm_soft_emb_norm", average(block));
    constexpr const char *Projection = "mm_input_projection_weight";
    w.locate(Projection);
    return matmul(w.transposedPartOfHeads(Projection, {1, hiddenSize, modelSize}, 0, hiddenSize),
                  x);
  }
};

class Idefics3Tower : public Siglip {
  using Siglip::Siglip;

  Tensor pool(const Scope &tower, Tensor block) const override {
    return projector(tower, {"model.connector.", "connector."})
        .linear("modality_projection.proj", modelSize, block);
  }
};

} // namespace

std::unique_ptr<Tower> makeGemma3Tower(const Checkpoint &checkpoint) {
  return std::make_unique<Gemma3Tower>(checkpoint);
}

std::unique_ptr<Tower> makeIdefics3Tower(const Checkpoint &checkpoint) {
  return std::make_unique<Idefics3Tower>(checkpoint);
}

} // namespace mlxcel::models
