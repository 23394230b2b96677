// Qwen3.5 and 3.6 with routed experts, beside one shared expert that has a gate of its own.
#include "models/families/Qwen35.h"
#include "models/layers/FeedForward.h"

namespace mlxcel::models {

Tensor Qwen35Moe::feedForward(const Scope &w, Tensor x) const {
  if (w.has("mlp.down_proj")) // One of `mlp_only_layers`, which a GGUF does not list.
    return Qwen35::feedForward(w, x);
  const Config &config = w.config;
  const Experts experts(config, "moe_intermediate_size", readActivation(config, ir::silu));
  const Tensor scores = w.linear("mlp.gate", experts.count, x);
  const Tensor sharedGate = sigmoid(w.linear("mlp.shared_expert_gate", 1, x));
  const Tensor shared =
      gatedMlp(w, "mlp.shared_expert", config.size("shared_expert_intermediate_size"),
               experts.activation, x);
  const Tensor routed = experts(w, "mlp.experts", experts.routeBySoftmax(config, scores, true), x);
  return routed + shared * sharedGate;
}

const Family Qwen35MoeFamily = Qwen35::family({.make = make<Qwen35Moe>});

} // namespace mlxcel::models
