// GLM-4.5 and 4.6: Llama, with half of each head turned, and after the first layers routed experts
// beside a shared one. GLM-4.7-Flash has the same experts, with latent attention.
#include "models/families/Llama.h"
#include "models/layers/FeedForward.h"
#include "models/layers/LatentAttention.h"

namespace mlxcel::models {
namespace {

class Glm4Moe : public Llama {
public:
  explicit Glm4Moe(Scope root) : Llama(std::move(root)) { ropeDefaults.share = 0.5; }

  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Llama::attentionOf(w, index);
    attention.headNorms = w.config.flag("use_qk_norm", w.has("self_attn.q_norm"));
    return attention;
  }

  Tensor feedForward(const Scope &w, Tensor x) const override {
    if (w.has("mlp.down_proj"))
      return Llama::feedForward(w, x);
    const Config &config = w.config;
    const Experts experts(config, "moe_intermediate_size", readActivation(config, ir::silu));
    const Tensor scores = w.linear("mlp.gate", experts.count, x);
    const Tensor shared =
        gatedMlp(w, "mlp.shared_experts", experts.width * config.size("n_shared_experts", 1),
                 experts.activation, x);
    return experts(w, "mlp.experts", experts.routeBySigmoid(w, scores), x) + shared;
  }
};

class Glm4MoeLite : public Glm4Moe {
public:
  using Glm4Moe::Glm4Moe;

  Tensor layer(const Scope &w, int64_t, Tensor x) override {
    const Tensor normed = w.norm("input_layernorm", x);
    x = x + LatentAttention(model)(w, normed);
    return x + feedForward(w, w.norm("post_attention_layernorm", x));
  }
};

} // namespace

const Family Glm4MoeFamily{
    .keys = {{.name = "num_experts", .own = "n_routed_experts"},
             {"n_shared_experts", "expert_shared_count"}},
    .tensors = {{"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
                {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
                {"mlp.shared_experts.down_proj", "ffn_down_shexp"}},
    .make = make<Glm4Moe>,
};

const Family Glm4MoeLiteFamily = Llama::family(
    {.keys = Glm4MoeFamily.keys, .tensors = Glm4MoeFamily.tensors, .make = make<Glm4MoeLite>});

} // namespace mlxcel::models
