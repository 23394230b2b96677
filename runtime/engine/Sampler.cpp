#include "runtime/engine/Sampler.h"

#include "kernels/common/Sampling.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/support/Error.h"

#include <cmath>
#include <random>

namespace mlxcel::engine {
namespace {

/// Dividing logits by less could overflow them, and the draw would be the greedy one anyway.
constexpr float LeastTemperature = 1e-5F;

} // namespace

void Sampler::check(int vocabulary) const {
  forEachSetting(*this, [](const char *key, auto value) {
    if (const Option &option = optionWithKey(key); !option.range.holds(double(value)))
      fail("{}: expected {}, found {}", option.also.fields.back(), option.range.describe(), value);
  });
  if (logitBias.size() > size_t(kernels::MaxLogitBiases))
    fail("logit_bias: expected at most {} tokens, found {}", kernels::MaxLogitBiases,
         logitBias.size());
  for (const auto &[token, bias] : logitBias) {
    if (token < 0 || token >= vocabulary)
      fail("logit_bias: token {} is outside the vocabulary of {}", token, vocabulary);
    if (!std::isfinite(bias))
      fail("logit_bias: expected a finite number, found {}", bias);
  }
}

std::vector<std::byte> Sampler::pack(int promptLength) const {
  // A share of 0 is reached by no token at all, but users mean the best one.
  const bool greedy = temperature < LeastTemperature || topP == 0;
  const bool penalises = penaltyWindow != 0;
  kernels::SamplerSettings settings{.seed = seed,
                                    .temperature = greedy ? 0 : temperature,
                                    .topK = topK,
                                    .topP = greedy ? 1 : topP,
                                    .minP = minP,
                                    .repetitionPenalty = penalises ? repetitionPenalty : 1,
                                    .presencePenalty = penalises ? presencePenalty : 0,
                                    .frequencyPenalty = penalises ? frequencyPenalty : 0,
                                    .promptLength = promptLength,
                                    .penaltyWindow = std::max(penaltyWindow, 0)};
  for (const auto &[token, bias] : logitBias)
    settings.biases[settings.biasCount++] = {token, bias};
  return {reinterpret_cast<const std::byte *>(&settings),
          reinterpret_cast<const std::byte *>(settings.biases + settings.biasCount)};
}

uint64_t randomSeed() {
  // Small enough to survive JSON and to be typed again.
  return std::random_device()();
}

} // namespace mlxcel::engine
