// Qwen3.5 and 3.6 with routed experts, beside one shared expert that has a gate of its own.
#include "models/families/Qwen35.h"
#include "models/layers/FeedForward.h"

namespace mlxcel::models {
namespace {

class Qwen35Moe : public Qwen35 {
public:
  using Qwen35::Qwen35;

private:
  Tensor feedForward(const Scope &w, Tensor x) const override {
    const Config &config = w.config;
    const Experts experts(config, "moe_intermediate_size", readActivation(config, ir::silu));
    const Tensor scores = w.linear("mlp.gate", experts.count, x);
    const Tensor sharedGate = sigmoid(w.linear("mlp.shared_expert_gate", 1, x));
    const Tensor shared =
        gatedMlp(w, "mlp.shared_expert", config.size("shared_expert_intermediate_size"),
                 experts.activation, x);

    // Renormalising the best of a softmax is a softmax over the best.
    const ir::TopK routing = config.flag("norm_topk_prob", true)
                                 ? topK(scores, experts.chosen, true)
                                 : topK(softmax(scores), experts.chosen, false);
    const Tensor routed = experts(w, "mlp.experts", routing, x);
    return routed + shared * sharedGate;
  }
};

} // namespace

const Family Qwen35MoeFamily = Qwen35::family({
    .keys = {{"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}},
    .tensors = {{"mlp.gate", "ffn_gate_inp"},
                {"mlp.experts.gate_up_proj", "ffn_gate_up_exps"},
                {"mlp.experts.gate_proj", "ffn_gate_exps", "mlp.switch_mlp.gate_proj"},
                {"mlp.experts.up_proj", "ffn_up_exps", "mlp.switch_mlp.up_proj"},
                {"mlp.experts.down_proj", "ffn_down_exps", "mlp.switch_mlp.down_proj"},
                {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
                {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
                {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
                {"mlp.shared_expert.down_proj", "ffn_down_shexp"}},
    .make = make<Qwen35Moe>,
});

} // namespace mlxcel::models
