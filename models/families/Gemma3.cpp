// Gemma 3: norms on both sides of each block, and windows on five layers of six. Published configs
// leave out whatever equals the Python class's defaults, so those are repeated here.
#include "models/Converted.h"
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"
#include "models/layers/SoftCap.h"
#include "runtime/support/Log.h"

#include <cmath>

namespace mlxcel::models {
namespace {

class Gemma3 : public LanguageModel {
public:
  explicit Gemma3(Scope root) : LanguageModel(std::move(root)) {
    model.shiftedNorms = storesShiftedNorms(model);
    if (model.config.flag("use_bidirectional_attention", false))
      model.config.refuse("use_bidirectional_attention", "a causal model");
    if (model.readsImages)
      wholePictureRows = model.config.size("mm_tokens_per_image", 256);
    if (leavesOutScaling(model.config))
      note("note: this Gemma 3 names no RoPE scaling, so it gets the linear factor of 8 that "
           "Google's have");
  }

  Tensor embed() override { return lookUpTokens() * std::sqrt(hiddenSize); }

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    const Tensor mixed = attentionOf(w.config, index)(w, w.norm("input_layernorm", x));
    x = x + w.norm("post_attention_layernorm", mixed);
    const Tensor fed =
        gatedMlp(w, "mlp", w.config.size("intermediate_size"),
                 readActivation(w.config, ir::geluTanh), w.norm("pre_feedforward_layernorm", x));
    return x + w.norm("post_feedforward_layernorm", fed);
  }

  Tensor logits(Tensor hidden) override {
    return softCap(model.config, LanguageModel::logits(hidden));
  }

private:
  Attention attentionOf(const Config &config, int64_t index) const {
    Attention attention(config, config.size("num_attention_heads", 8),
                        config.size("num_key_value_heads", 4), config.size("head_dim", 256));
    attention.headNorms = true;
    attention.scale =
        1 / std::sqrt(scoreDivisor(model.config, layers, attention.heads, attention.headSize));
    if (config.has("attn_logit_softcapping"))
      attention.hooks.score = [cap = config.number("attn_logit_softcapping")](
                                  Tensor score, ir::Pair) { return softCap(score, cap); };
    if (isWindowed(config, index, 6)) {
      attention.window = config.size("sliding_window", 4096);
      attention.rope = Rope::readLocal(model, attention.headSize, {.base = 1e4});
    } else {
      attention.rope = Rope::read(model, attention.headSize, {.base = 1e6});
      if (leavesOutScaling(model.config))
        for (double &frequency : attention.rope->frequencies)
          frequency /= 8;
    }
    return attention;
  }
};

} // namespace

const Family Gemma3Family{.make = make<Gemma3>};

} // namespace mlxcel::models
