// Qwen2: Llama, with biases and perhaps windows. Qwen3 has a norm on each query and key head.
#include "models/families/Qwen3.h"

namespace mlxcel::models {

Attention Qwen2::attentionOf(const Scope &w, int64_t index) const {
  const Config &config = w.config;
  Attention attention = Llama::attentionOf(w, index);
  if (config.flag("use_sliding_window", false) &&
      (config.has("layer_types") ? isWindowed(config, index, 1)
                                 : index >= config.count("max_window_layers", 28)))
    attention.window = config.size("sliding_window");
  return attention;
}

Attention Qwen3::attentionOf(const Scope &w, int64_t index) const {
  Attention attention = Qwen2::attentionOf(w, index);
  attention.headNorms = true;
  return attention;
}

const Family Qwen2Family = Llama::family({.make = make<Qwen2>});
const Family Qwen3Family = Llama::family({.make = make<Qwen3>});

} // namespace mlxcel::models
