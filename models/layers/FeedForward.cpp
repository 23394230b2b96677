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

Tensor plainMlp(const Scope &w, const std::string &name, int64_t width, Activation activation,
                Tensor x) {
  return w.linear(name + ".down_proj", x.width(),
                  activation(w.linear(name + ".up_proj", width, x)));
}

Experts::Experts(const Config &config, std::string_view widthKey, Activation activation)
    : count(config.size("num_experts")), chosen(config.size("num_experts_per_tok")),
      width(config.size(widthKey)), activation(activation) {
  if (chosen > count)
    config.refuse("num_experts_per_tok", fmt::format("at most the {} experts", count));
}

ir::TopK Experts::routeBySoftmax(const Config &config, Tensor scores, bool normedByDefault) const {
  // Renormalising the best of a softmax is a softmax over the best.
  return config.flag("norm_topk_prob", normedByDefault) ? topK(scores, chosen, true)
                                                        : topK(softmax(scores), chosen, false);
}

ir::TopK Experts::routeBySigmoid(const Scope &w, Tensor scores) const {
  const Config &config = w.config;
  if (config.size("topk_group", 1) < config.size("n_group", 1))
    config.refuse("topk_group", "as many as n_group: experts are not chosen by groups");
  const Tensor values = sigmoid(scores);
  const Tensor bias = w.parameter("mlp.gate.e_score_correction_bias", {count});
  const ir::ChosenIds ids = topK(values + bias, chosen, false).ids;
  Tensor weights = lookup(values, ids);
  if (config.flag("norm_topk_prob", true))
    weights = shareOfSum(weights, 1e-20F);
  return {ids, weights * config.number("routed_scaling_factor", 1)};
}

static Tensor hiddenValues(const Experts &experts, const Scope &w, const std::string &name,
                           ir::ChosenIds ids, Tensor x) {
  const int64_t width = experts.width;
  if (!experts.gated)
    return experts.activation(
        matmulEach(w.matrix(name + ".up_proj", width, x.width(), experts.count), ids, x));
  const std::vector<ir::Weight> gateUp =
      w.matrices(name + ".gate_up_proj", {{width, name + ".gate_proj"}, {width, name + ".up_proj"}},
                 x.width(), experts.count);
  const Tensor gate = matmulEach(gateUp[0], ids, x);
  const Tensor up = matmulEach(gateUp[1], ids, x);
  return experts.activation(gate) * up;
}

Tensor Experts::operator()(const Scope &w, const std::string &name, const ir::TopK &routing,
                           Tensor x) const {
  w.locate(name);
  // Weighting the hidden values, not the results, leaves a plain sum for the last matmul.
  const Tensor hidden = hiddenValues(*this, w, name, routing.ids, x);
  const Tensor weighted = hidden * repeatEach(routing.values, width);
  return matmulSummed(w.matrix(name + ".down_proj", x.width(), width, count), routing.ids,
                      weighted);
}

} // namespace mlxcel::models
