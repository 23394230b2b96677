// Qwen3.5 and 3.6: Gated DeltaNet layers, with a layer of gated attention after every few.
#include "models/families/Qwen35.h"

#include "models/layers/FeedForward.h"
#include "runtime/checkpoint/Checkpoint.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::models {

static Tensor gatedDeltaNet(const Scope &w, Tensor x) {
  const Config &config = w.config;
  const int64_t keyHeads = config.size("linear_num_key_heads");
  const int64_t heads = config.size("linear_num_value_heads");
  const int64_t keySize = config.size("linear_key_head_dim");
  const int64_t valueSize = config.isGguf() ? config.size("ssm.inner_size") / heads
                                            : config.size("linear_value_head_dim");
  const int64_t keys = keyHeads * keySize, values = heads * valueSize, channels = 2 * keys + values;
  if (heads % keyHeads)
    config.refuse("linear_num_key_heads", "a divisor of the number of value heads");

  const auto [qkv, z] =
      w.linears("attn_qkv_gate",
                {{channels, "linear_attn.in_proj_qkv"}, {values, "linear_attn.in_proj_z"}}, x);
  const auto [b, a] = w.linears(
      "ssm_beta_alpha", {{heads, "linear_attn.in_proj_b"}, {heads, "linear_attn.in_proj_a"}}, x);

  w.locate("linear_attn");
  ir::State history = w.builder().history(w.label("history"), channels);
  const Tensor taps =
      w.parameter("linear_attn.conv1d", {channels, config.size("linear_conv_kernel_dim")});
  const Tensor mixed = silu(w.addBias("linear_attn.conv1d", conv1d(qkv, taps, history)));

  // A GGUF holds -exp(A_log), and orders its value heads so that their key heads take turns.
  const Tensor stored = w.parameter("linear_attn.A_log", {heads});
  const Tensor rate = config.isGguf() ? stored : -exp(stored);
  ir::State state = w.builder().recurrentState(w.label("state"), heads, keySize, valueSize);
  const Tensor y = ir::recurrence(
      {.query = l2Norm(slice(mixed, 0, keys), 1e-6F, keySize) * (1 / std::sqrt(keySize)),
       .key = l2Norm(slice(mixed, keys, keys), 1e-6F, keySize),
       .value = slice(mixed, 2 * keys, values),
       .decay = exp(softplus(a + w.parameter("linear_attn.dt_bias", {heads})) * rate),
       .rate = sigmoid(b),
       .tiledHeads = config.isGguf() && config.flag("ssm.v_head_reordered", true)},
      state);

  Scope plain = w;
  plain.shiftedNorms = false;
  const Tensor normed = plain.norm("linear_attn.norm", y, valueSize);
  return w.linear("linear_attn.out_proj", x.width(), normed * silu(z));
}

/// Hugging Face stores a norm's weight less 1, and converters add that back. MLX's also turns the
/// conv from [channels, 1, taps] to [channels, taps, 1], which is the one dependable sign.
static bool storesShiftedNorms(const Scope &model) {
  const std::vector<TensorInfo> &tensors = model.checkpoint().tensors();
  const auto conv = std::ranges::find_if(tensors, [](const TensorInfo &tensor) {
    return tensor.name.ends_with("linear_attn.conv1d.weight");
  });
  if (conv != tensors.end())
    return conv->columns() != 1;
  return !model.config.isGguf();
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

Tensor Qwen35::layer(const Scope &w, int64_t index, Tensor x) {
  const std::string type = w.config.layerType();
  return block(w,
               type.empty() ? (index + 1) % w.config.size("full_attention_interval", 4) != 0
                            : type == "linear_attention",
               x);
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
