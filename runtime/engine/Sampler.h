#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace mlxcel {

/// How a sequence picks its tokens, as kernels/common/Sampling.h defines. The default is greedy.
struct Sampler {
  float temperature = 0;
  int topK = 0; // 0 keeps all.
  float topP = 1;
  float minP = 0;
  float repetitionPenalty = 1;
  float presencePenalty = 0;
  float frequencyPenalty = 0;
  uint64_t seed = 0;
  std::map<int32_t, float> logitBias;

  /// Fails, naming the setting, when one is out of range.
  void check(int vocabulary) const;
  /// The start of a `kernels::SamplerSettings`, as far as it is used.
  std::vector<std::byte> pack(int promptLength) const;
};

/// For a request that names none.
uint64_t randomSeed();

} // namespace mlxcel
