// gpt-oss: attention with sinks, through a window on every other layer, and routed experts with
// biases and a clamped gate.
#include "models/LanguageModel.h"
#include "models/layers/Attention.h"
#include "models/layers/FeedForward.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"

#include <limits>

namespace mlxcel::models {
namespace {

constexpr const char *GateUp = "mlp.experts.gate_up_proj", *Down = "mlp.experts.down_proj";

/// Each chosen expert's gate and up projections of `x`.
std::array<Tensor, 2> project(const Scope &w, const Experts &experts, ir::ChosenIds ids, Tensor x) {
  const auto linear = [&](const char *name, int64_t rows) {
    const Tensor product = matmulEach(w.matrix(name, rows, x.width(), experts.count), ids, x);
    return product + lookup(w.expertBiases(name, rows, experts.count), ids, rows);
  };
  if (!w.has(GateUp)) // Converters sort the rows.
    return {linear("mlp.experts.gate_proj", experts.width),
            linear("mlp.experts.up_proj", experts.width)};
  const Tensor alternating = linear(GateUp, 2 * experts.width);
  return {sliceEach(alternating, 2, 0, 1), sliceEach(alternating, 2, 1, 1)};
}

Tensor mixtureOfExperts(const Scope &w, Tensor x) {
  const Config &config = w.config;
  if (const TensorInfo &down = w.get(Down);
      !down.name.ends_with(".weight") && down.format.encoding != Encoding::MXFP4)
    fail("{}: experts that transformers has turned into floats are stored transposed, which is not "
         "supported. Use the MXFP4 checkpoint or a GGUF",
         down.name);

  const Experts experts(config, "intermediate_size", ir::silu);
  const ir::TopK routing = topK(w.linear("mlp.router", experts.count, x), experts.chosen, true);
  w.locate("mlp");
  const auto [rawGate, rawUp] = project(w, experts, routing.ids, x);
  const float limit = config.number("swiglu_limit", 7);
  const Tensor gate = clamp(rawGate, std::numeric_limits<float>::lowest(), limit);
  const Tensor hidden = gate * sigmoid(gate * config.number("swiglu_alpha", 1.702)) *
                        (clamp(rawUp, -limit, limit) + 1);

  const int64_t width = x.width();
  Tensor sum = matmulSummed(w.matrix(Down, width, experts.width, experts.count), routing.ids,
                            hidden * repeatEach(routing.values, experts.width));
  const Tensor biases = lookup(w.expertBiases(Down, width, experts.count), routing.ids, width);
  for (int64_t k = 0; k < experts.chosen; ++k)
    sum = sum + slice(biases, k * width, width) * slice(routing.values, k, 1);
  return sum;
}

class GptOss : public LanguageModel {
public:
  using LanguageModel::LanguageModel;

  Tensor layer(const Scope &w, int64_t index, Tensor x) override {
    Attention attention(w.config);
    attention.rope = Rope::read(model, attention.headSize, {.base = 150000, .truncates = false});
    attention.hooks.sinks = w.parameter("self_attn.sinks", {attention.heads});
    if (isWindowed(w.config, index, 2))
      attention.window = w.config.size("sliding_window");
    x = x + attention(w, w.norm("input_layernorm", x));
    return x + mixtureOfExperts(w, w.norm("post_attention_layernorm", x));
  }
};

} // namespace

const Family GptOssFamily{
    .tensors = {{"self_attn.sinks", "attn_sinks"}, {"mlp.router", "ffn_gate_inp"}},
    .make = make<GptOss>,
};

} // namespace mlxcel::models
