#include "runtime/engine/Sampler.h"

#include "kernels/common/Sampling.h"
#include "runtime/support/Error.h"

#include <cmath>
#include <random>

namespace mlxcel {
namespace {

/// Dividing logits by less could overflow them, and the draw would be the greedy one anyway.
constexpr float LeastTemperature = 1e-5F;

void require(bool holds, const char *name, float value, const char *expectation) {
  if (!holds || !std::isfinite(value))
    fail("{}: expected {}, found {}", name, expectation, value);
}

} // namespace

void Sampler::check(int vocabulary) const {
  require(temperature >= 0, "temperature", temperature, "0 or more");
  require(topK >= 0, "top_k", float(topK), "0 or more");
  require(topP >= 0 && topP <= 1, "top_p", topP, "0 to 1");
  require(minP >= 0 && minP <= 1, "min_p", minP, "0 to 1");
  require(repetitionPenalty > 0, "repetition_penalty", repetitionPenalty, "more than 0");
  require(true, "presence_penalty", presencePenalty, "a finite number");
  require(true, "frequency_penalty", frequencyPenalty, "a finite number");
  if (logitBias.size() > size_t(kernels::MaxLogitBiases))
    fail("logit_bias: expected at most {} tokens, found {}", kernels::MaxLogitBiases,
         logitBias.size());
  for (const auto &[token, bias] : logitBias) {
    if (token < 0 || token >= vocabulary)
      fail("logit_bias: token {} is outside the vocabulary of {}", token, vocabulary);
    require(true, "logit_bias", bias, "a finite number");
  }
}

std::vector<std::byte> Sampler::pack(int promptLength) const {
  // A share of 0 is reached by no token at all, but users mean the best one.
  const bool greedy = temperature < LeastTemperature || topP == 0;
  kernels::SamplerSettings settings{.seed = seed,
                                    .temperature = greedy ? 0 : temperature,
                                    .topK = topK,
                                    .topP = greedy ? 1 : topP,
                                    .minP = minP,
                                    .repetitionPenalty = repetitionPenalty,
                                    .presencePenalty = presencePenalty,
                                    .frequencyPenalty = frequencyPenalty,
                                    .promptLength = promptLength};
  for (const auto &[token, bias] : logitBias)
    settings.biases[settings.biasCount++] = {token, bias};
  return {reinterpret_cast<const std::byte *>(&settings),
          reinterpret_cast<const std::byte *>(settings.biases + settings.biasCount)};
}

uint64_t randomSeed() {
  // Small enough to survive JSON and to be typed again.
  return std::random_device()();
}

} // namespace mlxcel
