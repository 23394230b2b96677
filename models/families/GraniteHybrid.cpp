// granite-4.0-h: Granite, with Mamba-2 in most layers, and perhaps routed experts beside the MLP.
#include "models/Converted.h"
#include "models/families/Granite.h"
#include "models/layers/FeedForward.h"
#include "models/layers/Mamba.h"

namespace mlxcel::models {
namespace {

class GraniteHybrid : public Granite {
public:
  using Granite::Granite;

private:
  Tensor mix(const Scope &w, int64_t index, Tensor x) const override {
    const Config &config = w.config;
    const std::string type = config.layerType();
    if (lacksAttention(config).value_or(type != "attention" && type != "full_attention"))
      return mamba(w, config.size("ssm.inner_size", config.size("mamba_expand", 2) * hiddenSize), 1,
                   x);
    Attention attention = attentionOf(w, index);
    if (declinesRope(config))
      attention.rope.reset();
    return attention(w, x);
  }

  Tensor feedForward(const Scope &w, Tensor x) const override {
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
    return experts(w, "block_sparse_moe.switch_mlp", topK(scores, experts.chosen, true), x) +
           shared;
  }
};

} // namespace

const Family GraniteHybridFamily = Granite::family({
    .keys = {{"shared_intermediate_size", "expert_shared_feed_forward_length"}},
    .tensors = {{"shared_mlp.gate_up_proj", "", "shared_mlp.input_linear"},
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
});

} // namespace mlxcel::models
