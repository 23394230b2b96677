// Qwen3 with routed experts.
#include "models/Converted.h"
#include "models/families/Qwen3.h"
#include "models/layers/FeedForward.h"

namespace mlxcel::models {
namespace {

class Qwen3Moe : public Qwen3 {
public:
  using Qwen3::Qwen3;

  /// A window, if there is one, is every layer's.
  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Qwen3::attentionOf(w, index);
    attention.window = w.config.flag("use_sliding_window", false) ? readWindow(w.config, 4096) : 0;
    return attention;
  }

  Tensor feedForward(const Scope &w, Tensor x) const override {
    if (w.has("mlp.down_proj")) // One of `mlp_only_layers`, which a GGUF does not list.
      return Qwen3::feedForward(w, x);
    const Config &config = w.config;
    const Experts experts(config, "moe_intermediate_size", readActivation(config, ir::silu));
    const Tensor scores = w.linear("mlp.gate", experts.count, x);
    return experts(w, "mlp.experts",
                   experts.routeBySoftmax(config, scores, renormalisesUnasked(config)), x);
  }
};

} // namespace

const Family Qwen3MoeFamily = Llama::family({.make = make<Qwen3Moe>});

} // namespace mlxcel::models
