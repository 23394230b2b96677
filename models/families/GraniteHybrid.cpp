// granite-4.0-h: Mamba-2 layers with a few of attention, a shared MLP with or without routed
// experts beside it, and four multipliers.
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mlxcel::models {
namespace {

Tensor limitTimeStep(const Config &config, Tensor dt) {
  constexpr double Largest = std::numeric_limits<float>::max();
  const std::vector<double> limits = config.numbers("time_step_limit");
  if (limits.empty())
    return dt;
  if (limits.size() != 2 || !(limits[0] <= limits[1] && std::abs(limits[0]) < Largest))
    config.refuse("time_step_limit", "a lower and an upper limit");
  if (limits[0] <= 0 && limits[1] >= Largest)
    return dt;
  return clamp(dt, limits[0], std::min(limits[1], Largest));
}

Tensor mamba(const Scope &w, Tensor input) {
  const Config &config = w.config;
  const int64_t heads = config.size("mamba_n_heads"), groups = config.size("mamba_n_groups", 1);
  const int64_t stateSize = config.size("mamba_d_state");
  const int64_t inner =
      config.size("ssm.inner_size", config.size("mamba_expand", 2) * input.width());
  const int64_t headSize = inner / heads, keys = groups * stateSize, channels = inner + 2 * keys;
  if (inner % heads || heads % groups)
    config.refuse("mamba_n_heads", "a divisor of the inner width and a multiple of the groups");

  const auto [gate, xBC, step] = w.linears("mamba.in_proj", {{inner}, {channels}, {heads}}, input);

  w.locate("mamba");
  ir::State history = w.builder().history(w.label("history"), channels);
  const Tensor taps = w.parameter("mamba.conv1d", {channels, config.size("mamba_d_conv")});
  const Tensor mixed = silu(w.addBias("mamba.conv1d", conv1d(xBC, taps, history)));
  const Tensor x = slice(mixed, 0, inner);
  const Tensor dt = limitTimeStep(config, softplus(step + w.parameter("mamba.dt_bias", {heads})));

  // A GGUF holds -exp(A_log).
  const Tensor stored = w.parameter("mamba.A_log", {heads});
  const Tensor rate = config.isGguf() ? stored : -exp(stored);
  ir::State state = w.builder().recurrentState(w.label("state"), heads, stateSize, headSize);
  Tensor y = ir::recurrence({.query = slice(mixed, inner + keys, keys),
                             .key = slice(mixed, inner, keys),
                             .value = x * repeatEach(dt, headSize),
                             .decay = exp(dt * rate)},
                            state);
  y = y + x * repeatEach(w.parameter("mamba.D", {heads}), headSize);
  return w.linear("mamba.out_proj", input.width(), w.norm("mamba.norm", y * silu(gate)));
}

Tensor feedForward(const Scope &w, Tensor x) {
  const Config &config = w.config;
  const Activation activation = readActivation(config, ir::silu);
  // Converters give a dense model's shared MLP the usual names.
  const auto sharedMlp = [&] {
    return gatedMlp(w, w.has("mlp.down_proj") ? "mlp" : "shared_mlp",
                    config.size("shared_intermediate_size"), activation, x);
  };
  if (config.count("num_experts", 0) == 0)
    return sharedMlp();

  const Experts experts(config, "intermediate_size", activation);
  const Tensor scores = w.linear("block_sparse_moe.router.layer", experts.count, x);
  const Tensor shared = sharedMlp();
  w.locate("block_sparse_moe");
  return experts(w, "block_sparse_moe.switch_mlp", topK(scores, experts.chosen, true), x) + shared;
}

class GraniteHybrid : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  Tensor embed() override {
    return lookUpTokens() * model.config.number("embedding_multiplier", 1);
  }

  Tensor layer(const Scope &w, int64_t, Tensor x) override {
    const float multiplier = w.config.number("residual_multiplier", 1);
    const Tensor normed = w.norm("input_layernorm", x);
    x = x + (isMamba(w.config) ? mamba(w, normed) : attentionOf(w.config)(w, normed)) * multiplier;
    return x + feedForward(w, w.norm("post_attention_layernorm", x)) * multiplier;
  }

  Tensor logits(Tensor hidden) override {
    return LanguageModel::logits(hidden) * (1 / model.config.number("logits_scaling", 1));
  }

private:
  static bool isMamba(const Config &config) {
    if (config.isGguf())
      return config.count("num_key_value_heads") == 0;
    const std::string type = config.layerType();
    return type != "attention" && type != "full_attention";
  }

  Attention attentionOf(const Config &config) const {
    Attention attention(config);
    attention.scale = config.number("attention_multiplier", 1);
    if (config.isGguf() ? config.flag("rope.scaling.finetuned", true)
                        : config.text("position_embedding_type", "nope") == "rope") {
      attention.rope = Rope::read(model, attention.headSize, {});
      attention.rope->adjacentPairs = config.isGguf();
    }
    return attention;
  }
};

} // namespace

const Family GraniteHybridFamily{
    .keys = {{"embedding_multiplier", "embedding_scale"},
             {"residual_multiplier", "residual_scale"},
             {"attention_multiplier", "attention.scale"},
             {"logits_scaling", "logit_scale"},
             {"shared_intermediate_size", "expert_shared_feed_forward_length"},
             {"mamba_n_heads", "ssm.time_step_rank"},
             {"mamba_n_groups", "ssm.group_count"},
             {"mamba_d_state", "ssm.state_size"},
             {"mamba_d_conv", "ssm.conv_kernel"}},
    .tensors = {{"post_attention_layernorm", "ffn_norm"},
                {"mamba.in_proj", "ssm_in"},
                {"mamba.conv1d", "ssm_conv1d"},
                {"mamba.dt_bias", "ssm_dt.bias"},
                {"mamba.A_log", "ssm_a"},
                {"mamba.D", "ssm_d"},
                {"mamba.norm", "ssm_norm"},
                {"mamba.out_proj", "ssm_out"},
                {"shared_mlp.gate_up_proj", "", "shared_mlp.input_linear"},
                {"shared_mlp.gate_proj", "ffn_gate_shexp"},
                {"shared_mlp.up_proj", "ffn_up_shexp"},
                {"shared_mlp.down_proj", "ffn_down_shexp", "shared_mlp.output_linear"},
                {"block_sparse_moe.router.layer", "ffn_gate_inp"},
                {"block_sparse_moe.switch_mlp.gate_up_proj", "ffn_gate_up_exps",
                 "block_sparse_moe.input_linear"},
                {"block_sparse_moe.switch_mlp.gate_proj", "ffn_gate_exps"},
                {"block_sparse_moe.switch_mlp.up_proj", "ffn_up_exps"},
                {"block_sparse_moe.switch_mlp.down_proj", "ffn_down_exps",
                 "block_sparse_moe.output_linear"}},
    .make = make<GraniteHybrid>,
};

} // namespace mlxcel::models
