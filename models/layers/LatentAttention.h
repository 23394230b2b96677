// Attention whose heads' keys and values are all projections of one short vector, the latent.
#pragma once

#include "models/layers/Rope.h"

namespace mlxcel::models {

/// Only the latent is cached, beside a few turned columns that every head's key shares. Since
/// q . (K c) = (K' q) . c, a head's key matrix is applied to its query. Its value matrix is applied
/// to the mix of latents.
class LatentAttention {
public:
  explicit LatentAttention(const Scope &model);

  Tensor operator()(const Scope &w, Tensor x) const;

private:
  Tensor projectQueries(const Scope &w, Tensor x) const;
  Tensor cachedKey(const Scope &w, Tensor projected) const;
  /// From a head's query to the latent, and from the latent to a head's value.
  std::array<ir::Weight, 2> headMatrices(const Scope &w) const;

  int64_t heads, rank;
  int64_t turnedSize, stillSize, valueSize; // A query is `stillSize`, then `turnedSize`.
  Rope rope;
};

} // namespace mlxcel::models
