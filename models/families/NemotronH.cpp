// Nemotron-H and Nemotron 3: each layer is one block, of Mamba-2, attention, an MLP or routed
// experts. Nothing turns by position, and no MLP has a gate.
#include "models/Converted.h"
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"
#include "models/layers/Mamba.h"

namespace mlxcel::models {
namespace {

/// By their letters in `hybrid_override_pattern`.
enum class Block : char { Mamba = 'M', Attention = '*', Mlp = '-', Experts = 'E' };

Block blockOf(const Scope &w, int64_t index) {
  const Config &config = w.config;
  if (const std::optional<bool> lacks = lacksAttention(config)) {
    if (config.count("intermediate_size") == 0)
      return *lacks ? Block::Mamba : Block::Attention;
    return w.has("mlp.gate") ? Block::Experts : Block::Mlp;
  }
  if (const std::string type = config.layerType(); !type.empty()) {
    if (type == "mamba" || type == "linear_attention")
      return Block::Mamba;
    if (type == "attention" || type == "full_attention")
      return Block::Attention;
    if (type != "mlp" && type != "moe")
      config.refuse("layer_types", "linear_attention, full_attention, mlp or moe for each layer");
    return type == "moe" ? Block::Experts : Block::Mlp;
  }
  const std::string letters = config.text("hybrid_override_pattern", "");
  if (index >= std::ssize(letters) || letters.find_first_not_of("M*-E") != std::string::npos)
    config.refuse("hybrid_override_pattern", "one of M, *, - and E for each layer");
  return static_cast<Block>(letters[index]);
}

/// The routed experts may work in a narrower space than the shared one.
Tensor mixtureOfExperts(const Scope &w, Tensor x) {
  const Config &config = w.config;
  Experts experts(config, "moe_intermediate_size", ir::reluSquared);
  experts.gated = false;
  const Tensor scores = w.linear("mlp.gate", experts.count, x);
  const Tensor shared = plainMlp(
      w, "mlp.shared_expert", config.size("shared_expert_intermediate_size"), ir::reluSquared, x);
  const ir::TopK routing = experts.routeBySigmoid(w, scores);
  const int64_t latent = config.count("moe_latent_size", 0);
  if (latent == 0)
    return experts(w, "mlp.experts", routing, x) + shared;
  const Tensor routed =
      experts(w, "mlp.experts", routing, w.linear("mixer.fc1_latent_proj", latent, x));
  return w.linear("mixer.fc2_latent_proj", x.width(), routed) + shared;
}

Tensor mix(const Scope &w, Block block, Tensor x) {
  const Config &config = w.config;
  if (block == Block::Attention)
    return Attention(config)(w, x);
  if (block == Block::Mlp)
    return plainMlp(w, "mlp", config.size("intermediate_size"), ir::reluSquared, x);
  if (block == Block::Experts)
    return mixtureOfExperts(w, x);
  const int64_t inner = config.size("ssm.inner_size", config.size("mamba_n_heads") *
                                                          config.size("mamba_head_dim", 64));
  return mamba(w, inner, config.size("mamba_n_groups"), x);
}

class NemotronH : public LanguageModel {
public:
  explicit NemotronH(Scope root) : LanguageModel(std::move(root)) {
    if (model.config.text("mlp_hidden_act", "relu2") != "relu2")
      model.config.refuse("mlp_hidden_act", "relu2");
  }

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    return x + mix(w, blockOf(w, index), w.norm("input_layernorm", x));
  }
};

} // namespace

const Family NemotronHFamily{
    .keys = {{.name = "rms_norm_eps",
              .ollama = "attention.layer_norm_epsilon",
              .own = "layer_norm_epsilon"},
             {.name = "layer_types", .mlx = "layer_types", .own = "layers_block_type"},
             {.name = "mamba_n_heads", .own = "mamba_num_heads"},
             {.name = "mamba_n_groups", .mlx = "mamba_n_groups", .own = "n_groups"},
             {.name = "mamba_d_state", .own = "ssm_state_size"},
             {.name = "mamba_d_conv", .mlx = "mamba_d_conv", .own = "conv_kernel"},
             {.name = "num_experts", .own = "n_routed_experts"},
             {.name = "shared_expert_intermediate_size",
              .own = "moe_shared_expert_intermediate_size"}},
    .tensors = {{.name = "embed_tokens", .own = "embeddings"},
                {.name = "norm", .own = "norm_f"},
                {.name = "input_layernorm", .own = "norm"},
                {.name = "self_attn.q_proj", .own = "mixer.q_proj"},
                {.name = "self_attn.k_proj", .own = "mixer.k_proj"},
                {.name = "self_attn.v_proj", .own = "mixer.v_proj"},
                {.name = "self_attn.o_proj", .own = "mixer.o_proj"},
                {.name = "mamba.in_proj", .own = "mixer.in_proj"},
                {.name = "mamba.conv1d", .own = "mixer.conv1d"},
                {.name = "mamba.dt_bias", .own = "mixer.dt_bias"},
                {.name = "mamba.A_log", .own = "mixer.A_log"},
                {.name = "mamba.D", .own = "mixer.D"},
                {.name = "mamba.norm", .own = "mixer.norm"},
                {.name = "mamba.out_proj", .own = "mixer.out_proj"},
                {.name = "mlp.up_proj", .own = "mixer.up_proj"},
                {.name = "mlp.down_proj", .own = "mixer.down_proj"},
                {.name = "mlp.gate", .own = "mixer.gate"},
                {.name = "mlp.gate.e_score_correction_bias",
                 .own = "mixer.gate.e_score_correction_bias"},
                {.name = "mlp.experts.up_proj",
                 .mlx = "mixer.switch_mlp.fc1",
                 .own = "mixer.experts.up_proj"},
                {.name = "mlp.experts.down_proj",
                 .mlx = "mixer.switch_mlp.fc2",
                 .own = "mixer.experts.down_proj"},
                {.name = "mlp.shared_expert.up_proj", .own = "mixer.shared_experts.up_proj"},
                {.name = "mlp.shared_expert.down_proj", .own = "mixer.shared_experts.down_proj"},
                {"mixer.fc1_latent_proj", "ffn_latent_down"},
                {"mixer.fc2_latent_proj", "ffn_latent_up"}},
    .make = make<NemotronH>,
};

} // namespace mlxcel::models
