#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

/// Bounds logits smoothly by `final_logit_softcapping`, where the config has one.
inline Tensor softCap(const Config &config, Tensor logits) {
  if (!config.has("final_logit_softcapping"))
    return logits;
  const float cap = config.number("final_logit_softcapping");
  return tanh(logits * (1 / cap)) * cap;
}

} // namespace mlxcel::models
