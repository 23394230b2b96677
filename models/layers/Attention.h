// Grouped-query attention, whole or in the pieces that families recombine.
#pragma once

#include "models/layers/Rope.h"

namespace mlxcel::models {

struct Attention {
  Attention(const Config &config, int64_t heads, int64_t kvHeads, int64_t headSize);
  /// By the usual keys.
  explicit Attention(const Config &config);

  /// o_proj(attend(queries(q_proj x), keys(k_proj x), v_proj x))
  Tensor operator()(const Scope &w, Tensor x) const;

  /// Queries, keys and values, from a matrix each or from one that stacks them.
  std::array<Tensor, 3> project(const Scope &w, Tensor x) const;
  Tensor projectQueries(const Scope &w, Tensor x) const;
  Tensor projectKeys(const Scope &w, Tensor x) const;
  /// Norms and turns each head. Queries are also scaled.
  Tensor queries(const Scope &w, Tensor projected) const;
  Tensor keys(const Scope &w, Tensor projected) const;
  ir::State cache(const Scope &w) const;

  /// From projections to the mix of values, by way of the layer's cache.
  Tensor attend(const Scope &w, Tensor q, Tensor k, Tensor v) const;
  /// Caches the keys and values of `x`, and attends to nothing.
  void remember(const Scope &w, Tensor x) const;

  int64_t heads, kvHeads, headSize;
  float scale; // Of the scores.
  int64_t window = 0;
  bool headNorms = false;
  bool gated = false; // Each head's query is followed by a gate of the same size.
  std::optional<Rope> rope;
  Tensor temperature; // If there is one, it scales each row's queries further.
  ir::AttentionHooks hooks;
};

/// `sliding_window`, or 0 if it is absent or no shorter than the context.
int64_t readWindow(const Config &config, int64_t fallback = 0);

/// Whether a layer attends through a window, by `layer_types` or `sliding_window_pattern`. With
/// neither, each `period`th layer does not.
bool isWindowed(const Config &layer, int64_t index, int64_t period);

} // namespace mlxcel::models
