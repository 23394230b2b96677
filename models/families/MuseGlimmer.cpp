// Muse Glimmer: norms on both sides of each block, and gated attention. Only the windowed layers
// know positions.
#include "models/Converted.h"
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"
#include "models/layers/SoftCap.h"

namespace mlxcel::models {
namespace {

class MuseGlimmer : public LanguageModel {
public:
  explicit MuseGlimmer(Scope root)
      : LanguageModel(std::move(root)), shiftedNorms(storesShiftedNorms(model)) {}

  Tensor embed() override { return rmsNorm(lookUpTokens(), model.epsilon); }

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    // The final norm is not shifted.
    Scope before = w;
    before.shiftedNorms = shiftedNorms;
    Scope after = before;
    after.epsilon = w.config.number("post_norm_eps", 1e-8);

    x = x +
        after.norm("post_attention_layernorm", attend(w, index, before.norm("input_layernorm", x)));
    const Tensor fed =
        gatedMlp(w, "mlp", w.config.size("intermediate_size"), readActivation(w.config, ir::silu),
                 before.norm("pre_feedforward_layernorm", x));
    return x + after.norm("post_feedforward_layernorm", fed);
  }

  Tensor logits(Tensor hidden) override {
    return softCap(model.config,
                   LanguageModel::logits(hidden) * model.config.number("output_multiplier"));
  }

private:
  Tensor attend(const Scope &w, int64_t index, Tensor x) const {
    const Config &config = w.config;
    Attention attention(config);
    const bool windowed = isWindowed(config, index, 4);
    if (windowed)
      attention.window = config.size("sliding_window");
    if (config.layerNumber("layer_rope_theta").value_or(windowed) != 0)
      attention.rope = Rope::read(model, attention.headSize, {});

    auto [q, k, v] = attention.project(w, x);
    const Tensor gate = w.linear("self_attn.gate_proj", q.width(), x);
    // The heads' norms have no weights. A GGUF gives them some, to hold the queries' factor.
    attention.headNorms = w.has("self_attn.q_norm");
    if (!attention.headNorms) {
      attention.scale *= config.number("qk_scale_factor");
      q = rmsNorm(q, w.epsilon, attention.headSize);
      k = rmsNorm(k, w.epsilon, attention.headSize);
    }
    return w.linear("self_attn.o_proj", hiddenSize, attention.attend(w, q, k, v) * sigmoid(gate));
  }

  bool shiftedNorms;
};

} // namespace

const Family MuseGlimmerFamily{
    .keys = {{"output_multiplier", "logit_scale"}},
    .tensors = {{"self_attn.gate_proj", "attn_gate"}},
    .make = make<MuseGlimmer>,
};

} // namespace mlxcel::models
