#include "models/Converted.h"

#include "runtime/checkpoint/Checkpoint.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel::models {

std::string ropeScheme(const Config &config, std::string_view usual) {
  return config.text("rope_type", config.isGguf() ? "none" : usual);
}

int64_t turnedColumns(const Config &config, int64_t headSize, double usualShare) {
  if (config.isGguf())
    return config.size("rope.dimension_count", headSize);
  return int64_t(headSize * std::min(config.number("partial_rotary_factor", usualShare), 2.0));
}

double yarnWeight(const Config &config) { return config.isGguf() ? 1 : config.amount("mscale"); }

bool leavesOutScaling(const Config &config) {
  return config.isGguf() && !config.has("rope_type") &&
         config.size("max_position_embeddings", 1) >= 131072;
}

bool declinesRope(const Config &config) {
  return !config.isGguf() && config.text("position_embedding_type", "nope") != "rope";
}

double scoreDivisor(const Config &config, int64_t layers, int64_t heads, int64_t headSize) {
  if (!config.isGguf())
    return config.number("query_pre_attn_scalar", 256);
  // It is the head size but in the 27B, which its depth gives away.
  return layers == 62 ? config.size("hidden_size") / heads : headSize;
}

bool usesKeysAsValues(const Scope &w) {
  return w.config.isGguf() ? !w.has("self_attn.v_proj") && !w.has("self_attn.qkv_proj")
                           : w.config.flag("attention_k_eq_v", false);
}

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

std::string usualOutputGate(const Config &config) {
  return config.isGguf() ? "sigmoid" : config.text("hidden_act", "silu");
}

// Beside a transformers that renames the layers' types, llama.cpp's converter writes 0 for all.
int64_t indexerSpan(const Config &layer) {
  constexpr const char *Key = "indexer_compress_ratio";
  constexpr int64_t Published = 4;
  return layer.isGguf() && layer.count(Key) == 0 ? Published : layer.size(Key);
}

ir::WideIntegers wideIntegers(const Scope &model, const Scope &w, std::string_view name,
                              int64_t count) {
  if (!model.config.isGguf())
    return w.integers(name, count);
  const std::vector<int64_t> values = model.config.integers(name);
  if (std::ssize(values) != count)
    model.config.refuse(name, fmt::format("{} numbers", count));
  return model.builder().integerConstant(values);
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
int64_t deepstackLayers(const Config &config) {
  return config.isGguf()
             ? config.count("n_deepstack_layers", 0)
             : std::ssize(config.with("vision_config").numbers("deepstack_visual_indexes"));
}

bool seesWholePictures(const Config &config) {
  return config.isGguf() ? perLayerInputSize(config, 0) == 0
                         : config.text("use_bidirectional_attention", "") == "vision";
}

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

int64_t deltaNetValueSize(const Config &config, int64_t heads) {
  return config.isGguf() ? config.size("ssm.inner_size") / heads
                         : config.size("linear_value_head_dim");
}

bool keyHeadsTakeTurns(const Config &config) {
  return config.isGguf() && config.flag("ssm.v_head_reordered", true);
}

bool renormalisesUnasked(const Config &config) { return config.isGguf(); }

bool hasExpertBlock(const Config &config) {
  return config.flag("enable_moe_block", config.isGguf() && config.count("num_experts", 0));
}

int64_t perLayerInputSize(const Config &config, int64_t usual) {
  return config.count("hidden_size_per_layer_input", config.isGguf() ? 0 : usual);
}

Scope mtpHeadOf(const Scope &model, int64_t layers) {
  if (model.config.isGguf())
    return model.layer(layers);
  for (const std::string &wrapper : {model.prefix(), std::string("language_model.")})
    if (const Scope head = model.at(wrapper, ""); head.has("mtp.fc"))
      return head;
  return model.at("", "");
}

Scope mtpLayerOf(const Scope &head) {
  return head.at(head.prefix() + (head.config.isGguf() ? "" : "mtp.layers.0."), "mtp.");
}

} // namespace mlxcel::models
