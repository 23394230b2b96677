#include "models/layers/FeedForward.h"

#include "runtime/support/Error.h"

namespace mlxcel::models {

Activation readActivation(const Config &config, Activation fallback) {
  if (!config.has("hidden_act"))
    return fallback;
  const std::string name = config.text("hidden_act", "");
  if (name == "silu" || name == "swish")
    return ir::silu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new")
    return ir::geluTanh;
  config.refuse("hidden_act", "silu or gelu_pytorch_tanh");
}

Tensor gatedMlp(const Scope &w, const std::string &name, int64_t width, Activation activation,
                Tensor x) {
  const auto [gate, up] = w.linears(name + ".gate_up_proj",
                                    {{width, name + ".gate_proj"}, {width, name + ".up_proj"}}, x);
  return w.linear(name + ".down_proj", x.width(), activation(gate) * up);
}

Experts::Experts(const Config &config, std::string_view widthKey, Activation activation)
    : count(config.size("num_experts")), chosen(config.size("num_experts_per_tok")),
      width(config.size(widthKey)), activation(activation) {
  if (chosen > count)
    config.refuse("num_experts_per_tok", fmt::format("at most the {} experts", count));
}

Tensor Experts::operator()(const Scope &w, const std::string &name, const ir::TopK &routing,
                           Tensor x) const {
  w.locate(name);
  const std::vector<ir::Weight> gateUp =
      w.matrices(name + ".gate_up_proj", {{width, name + ".gate_proj"}, {width, name + ".up_proj"}},
                 x.width(), count);
  const Tensor gate = matmulEach(gateUp[0], routing.ids, x);
  const Tensor up = matmulEach(gateUp[1], routing.ids, x);
  // Weighting the hidden values, not the results, leaves a plain sum for the last matmul.
  const Tensor hidden = activation(gate) * up;
  const Tensor weighted = hidden * repeatEach(routing.values, width);
  return matmulSummed(w.matrix(name + ".down_proj", x.width(), width, count), routing.ids,
                      weighted);
}

} // namespace mlxcel::models
