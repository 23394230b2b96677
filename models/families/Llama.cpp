// Llama 3.x and SmolLM2: pre-norm attention and SwiGLU.
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"

namespace mlxcel::models {
namespace {

class Llama : public LanguageModel {
public:
  explicit Llama(Scope root) : LanguageModel(std::move(root)), attention(model.config) {
    attention.rope = Rope::read(model, attention.headSize, {});
    // llama.cpp's converter permutes the rows of Q and K.
    attention.rope->adjacentPairs = model.config.isGguf();
  }

  Tensor layer(const Scope &w, int64_t, Tensor x) override {
    x = x + attention(w, w.norm("input_layernorm", x));
    return x + gatedMlp(w, "mlp", w.config.size("intermediate_size"),
                        readActivation(w.config, ir::silu), w.norm("post_attention_layernorm", x));
  }

private:
  Attention attention;
};

} // namespace

const Family LlamaFamily{
    .tensors = {{"post_attention_layernorm", "ffn_norm"}},
    .make = make<Llama>,
};

} // namespace mlxcel::models
