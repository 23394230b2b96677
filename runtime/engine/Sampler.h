#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace mlxcel::engine {

/// How a sequence picks its tokens, as kernels/common/Sampling.h defines. The default is greedy.
struct Sampler {
  float temperature = 0;
  int topK = 0; // 0 keeps all.
  float topP = 1;
  float minP = 0;
  float repetitionPenalty = 1;
  float presencePenalty = 0;
  float frequencyPenalty = 0;
  int penaltyWindow = -1; // How many of the last tokens the penalties count. -1: all.
  uint64_t seed = 0;
  std::map<int32_t, float> logitBias;

  /// Shows `visit` each number, with its key in runtime/settings/OptionTable.cpp.
  static void forEachSetting(auto &sampler, auto visit) {
    visit("temp", sampler.temperature);
    visit("top_k", sampler.topK);
    visit("top_p", sampler.topP);
    visit("min_p", sampler.minP);
    visit("repetition_penalty", sampler.repetitionPenalty);
    visit("presence_penalty", sampler.presencePenalty);
    visit("frequency_penalty", sampler.frequencyPenalty);
    visit("repeat_last_n", sampler.penaltyWindow);
    visit("seed", sampler.seed);
  }

  /// Fails, naming the setting, when one is out of range.
  void check(int vocabulary) const;
  /// The start of a `kernels::SamplerSettings`, as far as it is used.
  std::vector<std::byte> pack(int promptLength) const;
};

/// For a request that names none.
uint64_t randomSeed();

} // namespace mlxcel::engine
