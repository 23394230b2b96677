// LFM2: short gated convolutions, with a layer of attention after every few.
#include "models/Converted.h"
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"
#include "runtime/checkpoint/Checkpoint.h"

#include <algorithm>

namespace mlxcel::models {
namespace {

/// out(C * conv(B * x))
Tensor gatedConvolution(const Scope &w, Tensor input) {
  const int64_t width = input.width();
  const auto [b, c, x] = w.linears("conv.in_proj", {{width}, {width}, {width}}, input);
  ir::State history = w.builder().history(w.label("history"), width);
  const Tensor taps = w.parameter("conv.conv", {width, w.config.size("conv_L_cache", 3)});
  return w.linear("conv.out_proj", width, c * w.addBias("conv.conv", conv1d(b * x, taps, history)));
}

bool isConvolution(const Config &config, int64_t index) {
  if (const std::string type = config.layerType(); !type.empty())
    return type != "full_attention";
  const std::vector<double> attending = config.numbers("full_attn_idxs");
  return lacksAttention(config).value_or(config.has("full_attn_idxs") &&
                                         !std::ranges::count(attending, index));
}

class Lfm2 : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    const Tensor normed = w.norm("operator_norm", x);
    x = x + (isConvolution(w.config, index) ? gatedConvolution(w, normed) : attend(w, normed));
    // The config's width is one that the training code went on to shrink and round.
    const int64_t width = w.get("mlp.gate_proj").rows();
    return x + gatedMlp(w, "mlp", width, ir::silu, w.norm("ffn_norm", x));
  }

private:
  Tensor attend(const Scope &w, Tensor x) const {
    Attention attention(w.config);
    attention.headNorms = true;
    attention.rope = Rope::read(model, attention.headSize, {.base = 1e6});
    return attention(w, x);
  }
};

} // namespace

const Family Lfm2Family{
    .keys = {{.name = "rms_norm_eps", .own = "norm_eps"}, {"conv_L_cache", "shortconv.l_cache"}},
    .tensors = {{.name = "norm", .gguf = "token_embd_norm", .own = "embedding_norm"},
                {"operator_norm", "attn_norm"},
                {"conv.in_proj", "shortconv.in_proj"},
                {"conv.conv", "shortconv.conv"},
                {"conv.out_proj", "shortconv.out_proj"},
                {.name = "self_attn.q_norm", .own = "self_attn.q_layernorm"},
                {.name = "self_attn.k_norm", .own = "self_attn.k_layernorm"},
                {.name = "self_attn.o_proj", .own = "self_attn.out_proj"},
                {.name = "mlp.gate_proj", .own = "feed_forward.w1"},
                {.name = "mlp.up_proj", .own = "feed_forward.w3"},
                {.name = "mlp.down_proj", .own = "feed_forward.w2"}},
    .make = make<Lfm2>,
};

} // namespace mlxcel::models
