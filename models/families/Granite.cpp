// Granite 3: Llama, with four multipliers.
#include "models/families/Granite.h"

namespace mlxcel::models {

Tensor Granite::embed() { return lookUpTokens() * model.config.number("embedding_multiplier", 1); }

Tensor Granite::layer(const Scope &w, int64_t index, Tensor x) {
  const float multiplier = w.config.number("residual_multiplier", 1);
  x = x + mix(w, index, w.norm("input_layernorm", x)) * multiplier;
  return x + feedForward(w, w.norm("post_attention_layernorm", x)) * multiplier;
}

Tensor Granite::logits(Tensor hidden) {
  return Llama::logits(hidden) * (1 / model.config.number("logits_scaling", 1));
}

Attention Granite::attentionOf(const Scope &w, int64_t index) const {
  Attention attention = Llama::attentionOf(w, index);
  attention.scale = w.config.number("attention_multiplier", 1);
  if (!w.config.flag("rope.scaling.finetuned", true)) // A GGUF's way to say that nothing turns.
    attention.rope.reset();
  return attention;
}

Tensor Granite::mix(const Scope &w, int64_t index, Tensor x) const {
  return attentionOf(w, index)(w, x);
}

Family Granite::family(Family own) {
  own.keys.insert(own.keys.end(), {{"embedding_multiplier", "embedding_scale"},
                                   {"residual_multiplier", "residual_scale"},
                                   {"attention_multiplier", "attention.scale"},
                                   {"logits_scaling", "logit_scale"}});
  return Llama::family(std::move(own));
}

const Family GraniteFamily = Granite::family({.make = make<Granite>});

} // namespace mlxcel::models
