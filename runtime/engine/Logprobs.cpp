#include "runtime/engine/Logprobs.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::engine {

TokenLogprobs logprobsOf(std::span<const float> logits, int32_t token, int topCount) {
  const float largest = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits)
    sum += std::exp(logit - largest);
  const double logSum = largest + std::log(sum);

  TokenLogprobs result{{token, float(logits[token] - logSum)}};
  if (topCount <= 0 || std::isnan(logSum))
    return result;

  auto &top = result.top;
  for (int32_t id = 0; id < int32_t(logits.size()); ++id) {
    const auto logprob = float(logits[id] - logSum);
    if (int(top.size()) == topCount) {
      if (logprob <= top.back().logprob)
        continue;
      top.pop_back();
    }
    top.insert(std::ranges::upper_bound(top, logprob, std::greater(), &TokenLogprob::logprob),
               {id, logprob});
  }
  return result;
}

TokenLogprobs logprobsOf(const kernels::LogprobReport &report, int topCount) {
  TokenLogprobs result{{report.entries[0].token, report.entries[0].logprob}};
  if (!std::isnan(result.logprob))
    for (const auto &[token, logprob] : std::span(report.entries).subspan(1, topCount))
      result.top.push_back({token, logprob});
  return result;
}

} // namespace mlxcel::engine
