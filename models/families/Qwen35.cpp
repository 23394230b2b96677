// Qwen3.5 and 3.6: Gated DeltaNet layers, with a layer of gated attention after every few.
#include "models/families/Qwen35.h"

#include "models/Converted.h"
#include "models/layers/FeedForward.h"

#include <cmath>

namespace mlxcel::models {

Qwen35::DeltaNetSizes::DeltaNetSizes(const Config &config)
    : keyHeads(config.size("linear_num_key_heads")), heads(config.size("linear_num_value_heads")),
      keySize(config.size("linear_key_head_dim")), valueSize(deltaNetValueSize(config, heads)) {
  if (heads % keyHeads)
    config.refuse("linear_num_key_heads", "a divisor of the number of value heads");
}

Qwen35::DeltaNetInputs Qwen35::projectForDeltaNet(const Scope &w, const DeltaNetSizes &sizes,
                                                  Tensor x) const {
  const auto [qkv, z] = w.linears(
      "attn_qkv_gate",
      {{sizes.channels(), "linear_attn.in_proj_qkv"}, {sizes.values(), "linear_attn.in_proj_z"}},
      x);
  const auto [b, a] = w.linears(
      "ssm_beta_alpha",
      {{sizes.heads, "linear_attn.in_proj_b"}, {sizes.heads, "linear_attn.in_proj_a"}}, x);
  return {qkv, z, b, a, keyHeadsTakeTurns(w.config)};
}

Tensor Qwen35::gatedDeltaNet(const Scope &w, Tensor x) const {
  const Config &config = w.config;
  const DeltaNetSizes sizes(config);
  const auto [keyHeads, heads, keySize, valueSize] = sizes;
  const int64_t keys = sizes.keys(), values = sizes.values(), channels = sizes.channels();
  const auto [qkv, z, b, a, tiledHeads] = projectForDeltaNet(w, sizes, x);

  w.locate("linear_attn");
  ir::State history = w.builder().history(w.label("history"), channels);
  const Tensor taps =
      w.parameter("linear_attn.conv1d", {channels, config.size("linear_conv_kernel_dim")});
  const Tensor mixed = silu(w.addBias("linear_attn.conv1d", conv1d(qkv, taps, history)));

  const Tensor rate = decayRates(w, "linear_attn.A_log", heads);
  ir::State state = w.builder().recurrentState(w.label("state"), heads, keySize, valueSize);
  const Tensor y = ir::recurrence(
      {.query = l2Norm(slice(mixed, 0, keys), 1e-6F, keySize) * (1 / std::sqrt(keySize)),
       .key = l2Norm(slice(mixed, keys, keys), 1e-6F, keySize),
       .value = slice(mixed, 2 * keys, values),
       .decay = exp(softplus(a + w.parameter("linear_attn.dt_bias", {heads})) * rate),
       .rate = sigmoid(b),
       .tiledHeads = tiledHeads},
      state);

  Scope plain = w;
  plain.shiftedNorms = false;
  const Tensor normed = plain.norm("linear_attn.norm", y, valueSize);
  return w.linear("linear_attn.out_proj", x.width(), normed * outputGate(z));
}

/// Ollama's files give the KV heads layer by layer, with 0 for the recurrent ones.
static Config firstAttentionLayer(const Config &config) {
  return config.layer(config.size("full_attention_interval", 4) - 1);
}

Qwen35::Qwen35(Scope root)
    : LanguageModel(std::move(root)), attention(firstAttentionLayer(model.config)) {
  model.shiftedNorms = storesShiftedNorms(model);
  attention.headNorms = true;
  attention.gated = true;
  attention.rope = Rope::read(model, attention.headSize, {.share = 0.25});
}

Tensor Qwen35::gatedAttention(const Scope &w, Tensor x) const {
  const int64_t size = attention.headSize;
  const auto [both, k, v] = attention.project(w, x);
  const Tensor mixed = attention.attend(w, sliceEach(both, 2 * size, 0, size), k, v);
  return w.linear("self_attn.o_proj", hiddenSize,
                  mixed * sigmoid(sliceEach(both, 2 * size, size, size)));
}

Tensor Qwen35::feedForward(const Scope &w, Tensor x) const {
  return gatedMlp(w, "mlp", w.config.size("intermediate_size"), readActivation(w.config, ir::silu),
                  x);
}

Tensor Qwen35::block(const Scope &w, bool recurrent, Tensor x) const {
  const Tensor normed = w.norm("input_layernorm", x);
  x = x + (recurrent ? gatedDeltaNet(w, normed) : gatedAttention(w, normed));
  return x + feedForward(w, w.norm("post_attention_layernorm", x));
}

bool Qwen35::isRecurrent(const Scope &w, int64_t index) {
  const std::string type = w.config.layerType();
  const bool byInterval = (index + 1) % w.config.size("full_attention_interval", 4) != 0;
  return type.empty() ? w.config.flag("attention.recurrent_layers", byInterval)
                      : type == "linear_attention";
}

Tensor Qwen35::layer(const Scope &w, int64_t index, Tensor x) {
  return block(w, isRecurrent(w, index), x);
}

Family Qwen35::family(Family own) {
  own.keys.insert(own.keys.end(), {{"linear_num_key_heads", "ssm.group_count"},
                                   {"linear_num_value_heads", "ssm.time_step_rank"},
                                   {"linear_key_head_dim", "ssm.state_size"},
                                   {"linear_conv_kernel_dim", "ssm.conv_kernel"}});
  own.tensors.insert(own.tensors.end(), {{"linear_attn.in_proj_qkv", "attn_qkv"},
                                         {"linear_attn.in_proj_z", "attn_gate"},
                                         {"linear_attn.in_proj_a", "ssm_alpha"},
                                         {"linear_attn.in_proj_b", "ssm_beta"},
                                         {"linear_attn.conv1d", "ssm_conv1d"},
                                         {"linear_attn.A_log", "ssm_a"},
                                         {"linear_attn.dt_bias", "ssm_dt.bias", "", "ssm_dt"},
                                         {"linear_attn.norm", "ssm_norm"},
                                         {"linear_attn.out_proj", "ssm_out"},
                                         // The multi-token prediction head.
                                         {"mtp.fc", "nextn.eh_proj"},
                                         {"mtp.pre_fc_norm_embedding", "nextn.enorm"},
                                         {"mtp.pre_fc_norm_hidden", "nextn.hnorm"},
                                         {"mtp.norm", "nextn.shared_head_norm"}});
  return own;
}

const Family Qwen35Family = Qwen35::family({.make = make<Qwen35>});

} // namespace mlxcel::models
