// The twins, as mlx-lm's and llama.cpp's converters would write them.
#include "tests/models/Harness.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace mlxcel::reference {

static bool has(std::string_view name, std::string_view part) {
  return name.find(part) != std::string::npos;
}

void renameTensors(Synthetic &model, std::string_view from, std::string_view to) {
  std::map<std::string, SyntheticTensor> renamed;
  for (auto [oldName, tensor] : model.tensors) {
    std::string name = oldName;
    if (has(name, from))
      name.replace(name.find(from), from.size(), to);
    renamed[name] = std::move(tensor);
  }
  model.tensors = std::move(renamed);
}

/// From value `first` on, and again every `period` values, run i of `count` moves to `place(i)`.
static void moveRuns(SyntheticTensor &tensor, size_t first, size_t run, size_t count, size_t period,
                     const std::function<size_t(size_t)> &place) {
  const std::vector<float> old = tensor.values;
  for (size_t base = first; base < old.size(); base += period)
    for (size_t i = 0; i < count; ++i)
      std::copy_n(&old[base + i * run], run, &tensor.values[base + place(i) * run]);
}

static void addOneToNorms(Synthetic &model) {
  for (auto &[name, tensor] : model.tensors)
    if (has(name, "norm") && !has(name, "linear_attn"))
      for (float &value : tensor.values)
        value += 1;
}

static void setMetadata(Synthetic &model, std::string_view architecture, std::string_view own) {
  model.config = R"({"general.architecture": "@", "@.block_count": 2, "@.embedding_length": 72,
    "@.feed_forward_length": 88, "@.attention.head_count": 6, "@.attention.head_count_kv": 2,
    "@.attention.key_length": 24, "@.attention.layer_norm_rms_epsilon": 0.001})";
  model.patch(own);
  while (has(model.config, "@"))
    model.config.replace(model.config.find('@'), 1, architecture);
}

Synthetic qwen35AsMlx(Synthetic model) {
  addOneToNorms(model);
  for (auto &[name, tensor] : model.tensors)
    if (has(name, "conv1d"))
      std::swap(tensor.shape[1], tensor.shape[2]);
  renameTensors(model, "model.", "language_model.model.");
  return model;
}

Synthetic qwen35AsGguf(Synthetic model) {
  constexpr size_t Hidden = 72, Keys = 2 * 32, Heads = 6, Size = 16, Taps = 4, Once = 1 << 30;
  const auto tiled = [](size_t head) { return head % 3 * 2 + head / 3; };
  const std::map<std::string, std::string> headNames = {
      {"mtp.fc.weight", "eh_proj"},
      {"mtp.pre_fc_norm_embedding.weight", "enorm"},
      {"mtp.pre_fc_norm_hidden.weight", "hnorm"},
      {"mtp.norm.weight", "shared_head_norm"}};
  addOneToNorms(model);
  for (auto &[name, tensor] : model.tensors) {
    if (has(name, "in_proj_qkv"))
      moveRuns(tensor, 2 * Keys * Hidden, Size * Hidden, Heads, Once, tiled);
    else if (has(name, "conv1d"))
      moveRuns(tensor, 2 * Keys * Taps, Size * Taps, Heads, Once, tiled);
    else if (has(name, "out_proj"))
      moveRuns(tensor, 0, Size, Heads, Heads * Size, tiled);
    else if (has(name, "linear_attn") && !has(name, "norm"))
      moveRuns(tensor, 0, tensor.values.size() / Heads, Heads, Once, tiled);

    if (has(name, "A_log"))
      for (float &value : tensor.values)
        value = -std::exp(value);
    if (headNames.contains(name))
      tensor.ggufName = "blk.2.nextn." + headNames.at(name) + ".weight";
    else if (name.starts_with("mtp."))
      tensor.ggufName =
          "blk.2" + model.tensors.at("model.layers.1" + name.substr(12)).ggufName.substr(5);
  }
  setMetadata(model, has(model.config, "moe") ? "qwen35moe" : "qwen35", R"({
    "@.block_count": 3, "@.nextn_predict_layers": 1, "@.full_attention_interval": 2,
    "@.rope.freq_base": 100.0, "@.rope.dimension_count": 12, "@.ssm.conv_kernel": 4,
    "@.ssm.state_size": 32, "@.ssm.group_count": 2, "@.ssm.time_step_rank": 6,
    "@.ssm.inner_size": 96, "@.expert_count": 5, "@.expert_used_count": 3,
    "@.expert_feed_forward_length": 40, "@.expert_shared_feed_forward_length": 56})");
  return model;
}

Synthetic llamaAsGguf(Synthetic model) {
  constexpr size_t Hidden = 72, Size = 24;
  for (auto &[name, tensor] : model.tensors)
    if (has(name, "q_proj") || has(name, "k_proj"))
      moveRuns(tensor, 0, Hidden, Size, Size * Hidden,
               [](size_t row) { return row % (Size / 2) * 2 + row / (Size / 2); });

  SyntheticTensor &divisors = model.tensors["rope_freqs.weight"] = {{Size / 2}};
  for (size_t pair = 0; pair < Size / 2; ++pair) {
    const double wavelength = 2 * std::numbers::pi * std::pow(500, 2.0 * pair / Size);
    const double smooth = (32 / wavelength - 1) / (4 - 1);
    divisors.values.push_back(wavelength < 8    ? 1
                              : wavelength > 32 ? 8
                                                : 1 / ((1 - smooth) / 8 + smooth));
  }
  setMetadata(model, "llama", R"({"@.rope.freq_base": 500.0})");
  return model;
}

Synthetic gemma4MoeAsGguf(Synthetic model) {
  SyntheticTensor &divisors = model.tensors["rope_freqs.weight"] = {{24}};
  divisors.values.assign(24, 1e30F);
  std::fill_n(divisors.values.begin(), 6, 1.0F);
  setMetadata(model, "gemma4", R"({
    "@.attention.head_count_kv": [2, 1], "@.attention.key_length": 48,
    "@.attention.key_length_swa": 24, "@.attention.sliding_window": 7,
    "@.attention.sliding_window_pattern": [true, false], "@.rope.freq_base": 900.0,
    "@.rope.freq_base_swa": 50.0, "@.rope.dimension_count": 48, "@.expert_count": 5,
    "@.expert_used_count": 2, "@.expert_feed_forward_length": 40})");
  return model;
}

Synthetic withStackedQkv(Synthetic model) {
  constexpr std::string_view Values = "v_proj.weight";
  for (const auto &[name, values] : std::map(model.tensors)) {
    if (!name.ends_with(Values))
      continue;
    const std::string layer = name.substr(0, name.size() - Values.size());
    SyntheticTensor &stack = model.tensors.at(layer + "q_proj.weight");
    stack.ggufName.insert(stack.ggufName.rfind('.'), "kv");
    for (const std::string &part : {layer + "k_proj.weight", name}) {
      const SyntheticTensor tensor = model.tensors.extract(part).mapped();
      stack.shape[0] += tensor.shape[0];
      stack.values.insert(stack.values.end(), tensor.values.begin(), tensor.values.end());
    }
  }
  return model;
}

} // namespace mlxcel::reference
