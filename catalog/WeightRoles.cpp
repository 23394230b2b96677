#include "catalog/WeightRoles.h"

#include <algorithm>
#include <string_view>

namespace mlxcel {

WeightRole weightRoleOf(const std::string &tensor) {
  const std::string dotted = '.' + tensor;
  const auto named = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](auto part) { return dotted.find(part) != dotted.npos; });
  };
  if (named({"conv1d", "conv.conv.", "norm", ".bias", "_bias", ".gate.", "router", "gate_inp",
             ".vis", ".embed_vision.", ".multi_modal", ".connector.", ".audio"}))
    return WeightRole::Exact;
  if (named({".v_proj", ".attn_v."}))
    return WeightRole::Values;
  if (named({".embed_tokens.", ".embeddings.", ".lm_head.", ".token_embd.", ".output.weight"}))
    return WeightRole::Vocabulary;
  if (named({".k_proj", ".attn_k."}))
    return WeightRole::Keys;
  if (named({".down_proj", ".output_linear", ".w2.", ".ffn_down"}))
    return WeightRole::FeedForwardOutput;
  if (named({".o_proj", ".out_proj", ".attn_output.", ".ssm_out."}))
    return WeightRole::MixerOutput;
  return WeightRole::Other;
}

} // namespace mlxcel
