// Phi-3 and Phi-4: Llama, with stacked projections, LongRoPE, and perhaps a window on every layer.
#include "models/families/Llama.h"

namespace mlxcel::models {
namespace {

class Phi3 : public Llama {
public:
  using Llama::Llama;

  Attention attentionOf(const Scope &w, int64_t index) const override {
    Attention attention = Llama::attentionOf(w, index);
    attention.window = readWindow(w.config);
    return attention;
  }
};

} // namespace

const Family Phi3Family = Llama::family({
    .keys = {{"attention_factor", "rope.scaling.attn_factor"}},
    .tensors = {{"mlp.gate_up_proj", "ffn_up"}},
    .make = make<Phi3>,
});

} // namespace mlxcel::models
