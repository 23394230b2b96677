// EXAONE 4: nothing is normed on its way into a block, and everything on its way out.
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"

namespace mlxcel::models {
namespace {

class Exaone4 : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    x = x + w.norm("post_attention_layernorm", attentionOf(w.config, index)(w, x));
    const Tensor fed = gatedMlp(w, "mlp", w.config.size("intermediate_size"),
                                readActivation(w.config, ir::silu), x);
    return x + w.norm("post_feedforward_layernorm", fed);
  }

private:
  /// In a model with windows, the layers that see everything know nothing of positions.
  Attention attentionOf(const Config &config, int64_t index) const {
    const bool hasWindows = config.count("sliding_window", 0) &&
                            (config.has("layer_types") || !config.isNull("sliding_window_pattern"));
    Attention attention(config);
    attention.headNorms = true;
    if (hasWindows && isWindowed(config, index, 4))
      attention.window = config.size("sliding_window");
    if (!hasWindows || attention.window)
      attention.rope = Rope::read(model, attention.headSize, {});
    return attention;
  }
};

} // namespace

const Family Exaone4Family{.make = make<Exaone4>};

} // namespace mlxcel::models
