#include "models/layers/Ngrams.h"

#include "models/Converted.h"
#include "runtime/checkpoint/Checkpoint.h"

namespace mlxcel::models {

/// The row's token, then those before it. What precedes the text, or an `end`, counts as `end`.
static Tensor recentTokens(const Scope &w, int64_t count, float end) {
  ir::Builder &builder = w.builder();
  std::vector<float> delays(count * count);
  for (int64_t lag = 0; lag < count; ++lag)
    delays[lag * count + count - 1 - lag] = 1;
  // With `end` taken off, the zeros that a history starts with stand for it.
  ir::State history = builder.history(w.label("token_history"), count);
  const Tensor lagged =
      conv1d(tile(builder.token() + -end, count), builder.constant(delays), history);
  std::vector<Tensor> tokens = {slice(lagged, 0, 1), slice(lagged, 1, 1)};
  for (int64_t lag = 2; lag < count; ++lag)
    tokens.push_back(slice(lagged, lag, 1) * clamp(tokens.back() * tokens.back(), 0, 1));
  return ir::concat(tokens) + end;
}

Tensor lookUpNgrams(const Scope &model, const Scope &w) {
  const Config &config = model.config;
  const int64_t longest = config.size("ngram_size", 3);
  if (longest < 2 || longest > 8)
    config.refuse("ngram_size", "2 to 8");
  const int64_t heads = (longest - 1) * config.size("heads_per_ngram", 8);
  const auto constants = [&](const std::string &name, int64_t count) {
    return wideIntegers(model, w, "ple.ple_embedding." + name, count);
  };

  w.locate("ple");
  constexpr const char *Name = "ple.ple_embedding.ngram_embedding";
  const Scope &holder = model.has(Name) ? model : w; // A GGUF keeps it outside the layer.
  const TensorInfo &table = holder.get(Name);
  return hashGather(holder.matrix(Name, table.rows(), table.columns()),
                    recentTokens(w, longest, float(config.integers("eos_token_id").front())),
                    {constants("layer_multipliers", longest),
                     constants("ngram_heads_vocab_sizes", heads),
                     constants("ngram_heads_offsets", heads)});
}

} // namespace mlxcel::models
