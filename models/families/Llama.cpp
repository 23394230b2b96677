// Llama 3.x and SmolLM2: pre-norm attention and SwiGLU.
#include "models/families/Llama.h"

#include "models/layers/FeedForward.h"

namespace mlxcel::models {

Tensor Llama::layer(const Scope &w, int64_t index, Tensor x) {
  const Tensor normed = w.norm("input_layernorm", x);
  x = x + attentionOf(w, index)(w, normed);
  return x + feedForward(w, w.norm("post_attention_layernorm", x));
}

Attention Llama::attentionOf(const Scope &w, int64_t) const {
  Attention attention(w.config);
  attention.rope = Rope::read(model, attention.headSize, ropeDefaults);
  return attention;
}

Tensor Llama::feedForward(const Scope &w, Tensor x) const {
  return gatedMlp(w, "mlp", w.config.size("intermediate_size"), readActivation(w.config, ir::silu),
                  x);
}

Family Llama::family(Family own) {
  own.tensors.push_back({"post_attention_layernorm", "ffn_norm"});
  return own;
}

const Family LlamaFamily = Llama::family({.make = make<Llama>});

} // namespace mlxcel::models
