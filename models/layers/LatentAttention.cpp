#include "models/layers/LatentAttention.h"

#include "models/Converted.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::models {

/// transformers does not give these two norms the config's.
constexpr float LatentEpsilon = 1e-6F;

LatentAttention::LatentAttention(const Scope &model)
    : heads(model.config.size("num_attention_heads")), rank(model.config.size("kv_lora_rank")),
      turnedSize(model.config.size("qk_rope_head_dim")), stillSize(stillColumns(model.config)),
      valueSize(model.config.size("v_head_dim")), rope(Rope::read(model, turnedSize, {})) {
  rope.adjacentPairs = model.config.flag("rope_interleave", true);
  if (const Config scaling = model.config.with("rope_parameters").with("rope_scaling");
      scaling.amount("mscale_all_dim") > 0)
    scaling.refuse("mscale_all_dim", "none with latent attention");
}

Tensor LatentAttention::operator()(const Scope &w, Tensor x) const {
  const int64_t querySize = stillSize + turnedSize;
  const Tensor projected = w.linear("self_attn.kv_a_proj_with_mqa", rank + turnedSize, x);
  const Tensor q = projectQueries(w, x);
  const auto [toLatent, toValue] = headMatrices(w);
  const Tensor query = ir::concat({matmulPerHead(toLatent, sliceEach(q, querySize, 0, stillSize)),
                                   rope.apply(sliceEach(q, querySize, stillSize, turnedSize))},
                                  heads) *
                       (1 / std::sqrt(float(querySize)));
  const Tensor key = cachedKey(w, projected);
  ir::State cache = w.builder().latentCache(w.label("cache"), key.width());
  const Tensor mixed = sliceEach(attention(query, key, {}, cache), key.width(), 0, rank);
  return w.linear("self_attn.o_proj", x.width(), matmulPerHead(toValue, mixed));
}

Tensor LatentAttention::projectQueries(const Scope &w, Tensor x) const {
  const int64_t width = heads * (stillSize + turnedSize);
  const int64_t queryRank = w.config.count("q_lora_rank", 0);
  if (queryRank == 0)
    return w.linear("self_attn.q_proj", width, x);
  Scope inner = w;
  inner.epsilon = LatentEpsilon;
  const Tensor narrow = w.linear("self_attn.q_a_proj", queryRank, x);
  return w.linear("self_attn.q_b_proj", width, inner.norm("self_attn.q_a_layernorm", narrow));
}

Tensor LatentAttention::cachedKey(const Scope &w, Tensor projected) const {
  // Attention's hooks reduce over a whole key, so the turned columns join the norm as zeros.
  std::vector<float> isLatent(projected.width());
  std::fill_n(isLatent.begin(), rank, 1);
  const Tensor unit = l2Norm(projected * w.builder().constant(isLatent), rank * LatentEpsilon, 0);
  const Tensor weight = w.parameter("self_attn.kv_a_layernorm", {rank}) * std::sqrt(float(rank));
  const Tensor latent = w.addBias("self_attn.kv_a_layernorm", slice(unit, 0, rank) * weight);
  return ir::concat({latent, rope.apply(slice(projected, rank, turnedSize))});
}

std::array<ir::Weight, 2> LatentAttention::headMatrices(const Scope &w) const {
  constexpr const char *Stack = "self_attn.kv_b_proj";
  if (w.has("self_attn.embed_q")) // Converters have taken the stack apart.
    return {w.matrix("self_attn.embed_q", rank, stillSize, heads),
            w.matrix("self_attn.unembed_out", valueSize, rank, heads)};
  const Scope::Heads stack{heads, stillSize + valueSize, rank};
  return {w.transposedPartOfHeads(Stack, stack, 0, stillSize),
          w.partOfHeads(Stack, stack, stillSize, valueSize)};
}

} // namespace mlxcel::models
