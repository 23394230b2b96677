#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

/// Bounds `x` smoothly, to within `cap` of zero.
inline Tensor softCap(Tensor x, float cap) { return tanh(x * (1 / cap)) * cap; }

/// By `final_logit_softcapping`, where the config has one.
inline Tensor softCap(const Config &config, Tensor logits) {
  constexpr const char *Key = "final_logit_softcapping";
  return config.has(Key) ? softCap(logits, config.number(Key)) : logits;
}

} // namespace mlxcel::models
