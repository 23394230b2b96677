// MLPs, dense and routed. Under `name` lie up_proj and down_proj. A gated one also has gate_proj,
// or both that and up_proj as gate_up_proj.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

using Activation = Tensor (*)(Tensor);

/// `hidden_act`, where the config has one.
Activation readActivation(const Config &config, Activation fallback);

/// down(activation(gate x) * up x)
Tensor gatedMlp(const Scope &w, const std::string &name, int64_t width, Activation activation,
                Tensor x);

/// down(activation(up x))
Tensor plainMlp(const Scope &w, const std::string &name, int64_t width, Activation activation,
                Tensor x);

struct Experts {
  /// `widthKey` holds one expert's hidden width.
  Experts(const Config &config, std::string_view widthKey, Activation activation);

  /// The best of a softmax over the scores. With `norm_topk_prob` their values add up to 1.
  ir::TopK routeBySoftmax(const Config &config, Tensor scores, bool normedByDefault) const;
  /// Chooses by each score's sigmoid plus a bias, and weights by the sigmoid alone.
  ir::TopK routeBySigmoid(const Scope &w, Tensor scores) const;

  /// The sum of the chosen experts' MLPs, each times its routing value.
  Tensor operator()(const Scope &w, const std::string &name, const ir::TopK &routing,
                    Tensor x) const;

  int64_t count, chosen, width;
  Activation activation;
  bool gated = true;
};

} // namespace mlxcel::models
