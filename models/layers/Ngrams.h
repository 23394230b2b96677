// Embeddings of the last few tokens together, found by hashing them into a very large table.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

/// For a layer that has such a table: each hash's row of it, side by side.
Tensor lookUpNgrams(const Scope &model, const Scope &w);

} // namespace mlxcel::models
