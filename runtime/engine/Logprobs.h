#pragma once

#include "kernels/common/Arguments.h"

#include <cstdint>
#include <span>
#include <vector>

namespace mlxcel::engine {

struct TokenLogprob {
  int32_t token = 0;
  float logprob = 0;
};

/// From the model's own logits, before biases, penalties and temperature.
struct TokenLogprobs : TokenLogprob {
  std::vector<TokenLogprob> top; // The likeliest first.
};

/// `logprob` is NaN when the logits hold a NaN or nothing finite.
TokenLogprobs logprobsOf(std::span<const float> logits, int32_t token, int topCount = 0);
TokenLogprobs logprobsOf(const kernels::LogprobReport &report, int topCount);

} // namespace mlxcel::engine
