// Mistral and Ministral 3: Llama, with a window on every layer or queries that grow with position.
#include "models/families/Llama.h"

namespace mlxcel::models {
namespace {

class Mistral : public Llama {
public:
  using Llama::Llama;

  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Llama::attentionOf(w, index);
    attention.window =
        readWindow(w.config, w.config.text("model_type", "") == "mistral" ? 4096 : 0);

    const Config rope = w.config.with("rope_parameters").with("rope_scaling");
    if (const double beta = rope.amount("llama_4_scaling_beta"); beta > 0) {
      // The half keeps rounding from moving a position across a multiple of the period.
      const double period = rope.number("original_max_position_embeddings");
      const Tensor periods = truncate((w.builder().position() + 0.5F) * (1 / period));
      attention.temperature = log1p(periods) * beta + 1;
    }
    return attention;
  }
};

} // namespace

const Family MistralFamily = Llama::family({
    .keys = {{"llama_4_scaling_beta", "attention.temperature_scale"}},
    .make = make<Mistral>,
});

} // namespace mlxcel::models
