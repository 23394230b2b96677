// Gated MLPs, dense and routed. Under `name` lie gate_proj and up_proj, or both as gate_up_proj,
// and down_proj.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

using Activation = Tensor (*)(Tensor);

/// `hidden_act`, where the config has one.
Activation readActivation(const Config &config, Activation fallback);

/// down(activation(gate x) * up x)
Tensor gatedMlp(const Scope &w, const std::string &name, int64_t width, Activation activation,
                Tensor x);

struct Experts {
  /// `widthKey` holds one expert's hidden width.
  Experts(const Config &config, std::string_view widthKey, Activation activation);

  /// The sum of the chosen experts' MLPs, each times its routing value.
  Tensor operator()(const Scope &w, const std::string &name, const ir::TopK &routing,
                    Tensor x) const;

  int64_t count, chosen, width;
  Activation activation;
};

} // namespace mlxcel::models
