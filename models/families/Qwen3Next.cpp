// Qwen3-Next: Qwen3.5 with experts, but its DeltaNet's projections are grouped by key head.
#include "models/families/Qwen35.h"

namespace mlxcel::models {
namespace {

class Qwen3Next : public Qwen35Moe {
public:
  using Qwen35Moe::Qwen35Moe;

private:
  DeltaNetInputs projectForDeltaNet(const Scope &w, const DeltaNetSizes &sizes,
                                    Tensor x) const override {
    const auto [qkv, z] = projectChannels(w, sizes, x);
    const int64_t group = sizes.heads / sizes.keyHeads;
    const Tensor both = w.linear("linear_attn.in_proj_ba", 2 * sizes.heads, x);
    return {qkv, z, sliceEach(both, 2 * group, 0, group), sliceEach(both, 2 * group, group, group),
            false};
  }

  /// What goes through the convolution, and the gate.
  static std::array<Tensor, 2> projectChannels(const Scope &w, const DeltaNetSizes &sizes,
                                               Tensor x) {
    if (w.has("linear_attn.in_proj_qkv")) // llama.cpp's converter sorts the rows.
      return {w.linear("linear_attn.in_proj_qkv", sizes.channels(), x),
              w.linear("linear_attn.in_proj_z", sizes.values(), x)};
    // For each key head: its query, its key, its values and their gates.
    const int64_t key = sizes.keySize, values = sizes.values() / sizes.keyHeads;
    const Tensor all = w.linear("linear_attn.in_proj_qkvz", sizes.channels() + sizes.values(), x);
    const auto part = [&](int64_t first, int64_t width) {
      return sliceEach(all, 2 * (key + values), first, width);
    };
    return {ir::concat({part(0, key), part(key, key), part(2 * key, values)}),
            part(2 * key + values, values)};
  }
};

} // namespace

const Family Qwen3NextFamily = Qwen35::family({
    .tensors = {{"linear_attn.in_proj_qkvz", "ssm_in"}, {"linear_attn.in_proj_ba", "ssm_ba"}},
    .make = make<Qwen3Next>,
});

} // namespace mlxcel::models
