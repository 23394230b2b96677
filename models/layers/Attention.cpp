#include "models/layers/Attention.h"

#include "runtime/support/Error.h"

#include <cmath>

namespace mlxcel::models {

Attention::Attention(const Config &config, int64_t heads, int64_t kvHeads, int64_t headSize)
    : heads(heads), kvHeads(kvHeads), headSize(headSize), scale(1 / std::sqrt(headSize)) {
  if (heads % kvHeads)
    config.refuse("num_key_value_heads", fmt::format("a divisor of the {} query heads", heads));
  if (headSize < 1)
    config.refuse("num_attention_heads", "no more than hidden_size");
}

Attention::Attention(const Config &config)
    : Attention(config, config.size("num_attention_heads"),
                config.size("num_key_value_heads", config.size("num_attention_heads")),
                config.size("head_dim",
                            config.size("hidden_size") / config.size("num_attention_heads"))) {}

Tensor Attention::operator()(const Scope &w, Tensor x) const {
  const auto [q, k, v] = project(w, x);
  return w.linear("self_attn.o_proj", x.width(), attend(w, q, k, v));
}

std::array<Tensor, 3> Attention::project(const Scope &w, Tensor x) const {
  return w.linears("self_attn.qkv_proj",
                   {{heads * headSize * (gated ? 2 : 1), "self_attn.q_proj"},
                    {kvHeads * headSize, "self_attn.k_proj"},
                    {kvHeads * headSize, "self_attn.v_proj"}},
                   x);
}

Tensor Attention::projectQueries(const Scope &w, Tensor x) const {
  return w.linear("self_attn.q_proj", heads * headSize, x);
}

Tensor Attention::projectKeys(const Scope &w, Tensor x) const {
  return w.linear("self_attn.k_proj", kvHeads * headSize, x);
}

static Tensor prepareHeads(const Attention &attention, const Scope &w, std::string_view norm,
                           Tensor x) {
  if (attention.headNorms)
    x = w.norm(norm, x, attention.headSize);
  w.locate("self_attn");
  return attention.rope ? attention.rope->apply(x) : x;
}

Tensor Attention::queries(const Scope &w, Tensor projected) const {
  const Tensor scaled = prepareHeads(*this, w, "self_attn.q_norm", projected) * scale;
  return temperature ? scaled * temperature : scaled;
}

Tensor Attention::keys(const Scope &w, Tensor projected) const {
  return prepareHeads(*this, w, "self_attn.k_norm", projected);
}

ir::State Attention::cache(const Scope &w) const {
  return w.builder().cache(w.label("cache"), kvHeads, headSize, window);
}

Tensor Attention::attend(const Scope &w, Tensor q, Tensor k, Tensor v) const {
  q = queries(w, q);
  k = keys(w, k);
  ir::State state = cache(w);
  return attention(q, k, v, state, hooks);
}

void Attention::remember(const Scope &w, Tensor x) const {
  const auto [unusedQueries, k, v] = project(w, x);
  ir::State state = cache(w);
  append(keys(w, k), v, state);
}

int64_t readWindow(const Config &config, int64_t fallback) {
  const int64_t window =
      config.count("sliding_window", config.isNull("sliding_window") ? 0 : fallback);
  return window < config.size("max_position_embeddings", window + 1) ? window : 0;
}

bool isWindowed(const Config &layer, int64_t index, int64_t period) {
  constexpr const char *Pattern = "sliding_window_pattern";
  if (const std::string type = layer.layerType(); !type.empty()) {
    if (type != "sliding_attention" && type != "full_attention")
      layer.refuse("layer_types", "sliding_attention or full_attention for each layer");
    return type == "sliding_attention";
  }
  if (layer.isFlag(Pattern))
    return layer.flag(Pattern, false);
  if (layer.isText(Pattern)) {
    const std::string letters = layer.text(Pattern, "");
    if (letters.empty() || letters.find_first_not_of("LG") != std::string::npos)
      layer.refuse(Pattern, "the letters L and G");
    return letters[index % letters.size()] == 'L';
  }
  return (index + 1) % layer.size(Pattern, period) != 0;
}

} // namespace mlxcel::models
