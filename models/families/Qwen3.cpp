// Qwen3: Llama's layout, with a norm on each query and key head.
#include "models/families/Qwen3.h"

#include "models/layers/FeedForward.h"

namespace mlxcel::models {

Attention Qwen3::attentionOf(const Scope &w, int64_t index) const {
  const Config &config = w.config;
  Attention attention(config);
  attention.headNorms = true;
  attention.rope = Rope::read(model, attention.headSize, {});
  if (config.flag("use_sliding_window", false) &&
      (config.has("layer_types") ? isWindowed(config, index, 1)
                                 : index >= config.count("max_window_layers", 28)))
    attention.window = config.size("sliding_window");
  return attention;
}

Tensor Qwen3::layer(const Scope &w, int64_t index, Tensor x) {
  x = x + attentionOf(w, index)(w, w.norm("input_layernorm", x));
  return x + gatedMlp(w, "mlp", w.config.size("intermediate_size"),
                      readActivation(w.config, ir::silu), w.norm("post_attention_layernorm", x));
}

const Family Qwen3Family{
    .tensors = {{"post_attention_layernorm", "ffn_norm"}},
    .make = make<Qwen3>,
};

} // namespace mlxcel::models
