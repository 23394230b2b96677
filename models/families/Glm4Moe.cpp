// GLM-4.5 and 4.6: Llama, with half of each head turned, and after the first layers routed experts
// beside a shared one.
#include "models/families/Llama.h"
#include "models/layers/FeedForward.h"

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

} // namespace

const Family Glm4MoeFamily{
    .keys = {{.name = "num_experts", .own = "n_routed_experts"},
             {"n_shared_experts", "expert_shared_count"}},
    .tensors = {{"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
                {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
                {"mlp.shared_experts.down_proj", "ffn_down_shexp"}},
    .make = make<Glm4Moe>,
};

} // namespace mlxcel::models
