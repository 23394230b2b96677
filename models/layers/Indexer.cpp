#include "models/layers/Indexer.h"

#include "models/Converted.h"

namespace mlxcel::models {

ir::ChosenRuns chooseRuns(const Scope &w, Rope rope, Tensor x) {
  const Config &config = w.config;
  const int64_t heads = config.size("indexer_n_heads"), size = config.size("indexer_head_dim");
  const int64_t span = indexerSpan(config), budget = config.size("indexer_budget");
  if (8 % span) // The history reaches no further.
    config.refuse("indexer_compress_ratio", "1, 2, 4 or 8");
  if (budget % span)
    config.refuse("indexer_budget", "a whole number of runs");
  if (size < 2 * std::ssize(rope.frequencies))
    config.refuse("indexer_head_dim", "at least the columns that RoPE turns");
  rope.headSize = size;

  const auto [q, k] = w.linears(
      "self_attn.indexer.index_qk_proj",
      {{heads * size, "self_attn.indexer.q_proj"}, {size, "self_attn.indexer.k_proj"}}, x);
  const Tensor query = rope.apply(w.norm("self_attn.indexer.q_layernorm", q, size));

  // Only a run's last row stores its key, which is turned as if it stood at the run's first.
  ir::Builder &builder = w.builder();
  ir::State history = builder.history(w.label("index_history"), size);
  const Tensor mean = conv1d(k, builder.constant(std::vector(size * span, 1.0F / span)), history);
  const Tensor key = rope.apply(w.norm("self_attn.indexer.k_layernorm", mean), span - 1);
  ir::State keys = builder.runKeys(w.label("index"), size, span);
  return topRuns(query, key, keys, budget / span);
}

} // namespace mlxcel::models
