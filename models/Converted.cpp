#include "models/Converted.h"

#include "runtime/checkpoint/Checkpoint.h"

#include <algorithm>

namespace mlxcel::models {

bool hasAdjacentPairs(const Config &config) {
  constexpr std::string_view Reordered[] = {"llama",   "mistral3",      "smollm3",
                                            "granite", "granitehybrid", "muse-glimmer"};
  return std::ranges::count(Reordered, config.ggufArchitecture()) > 0;
}

int64_t stillColumns(const Config &config) {
  if (!config.isGguf())
    return config.size("qk_nope_head_dim");
  return config.size("attention.key_length_mla") - config.size("qk_rope_head_dim");
}

Tensor decayRates(const Scope &w, std::string_view name, int64_t heads) {
  const Tensor stored = w.parameter(name, {heads});
  return w.config.isGguf() ? stored : -exp(stored);
}

Tensor groupNormWeight(const Scope &w, std::string_view name, int64_t groups, int64_t width) {
  return w.parameter(name,
                     w.config.isGguf() ? std::vector{groups, width / groups} : std::vector{width});
}

// MLX's converter adds the 1 only for models with a Gated DeltaNet. It also turns their conv from
// [channels, 1, taps] to [channels, taps, 1], which is the one dependable sign.
bool storesShiftedNorms(const Scope &model) {
  const std::vector<TensorInfo> &tensors = model.checkpoint().tensors();
  const auto conv = std::ranges::find_if(tensors, [](const TensorInfo &tensor) {
    return tensor.name.ends_with("linear_attn.conv1d.weight");
  });
  return conv == tensors.end() ? !model.config.isGguf() : conv->columns() != 1;
}

std::optional<bool> lacksAttention(const Config &layer) {
  if (!layer.isGguf())
    return std::nullopt;
  return layer.count("num_key_value_heads") == 0;
}

} // namespace mlxcel::models
