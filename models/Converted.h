// What llama.cpp's and MLX's converters do to weights, besides renaming them.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

/// Whether the rows of Q and K were reordered, so that RoPE turns adjacent columns together.
bool hasAdjacentPairs(const Config &config);

/// The columns of a query that latent attention does not turn. A GGUF counts the turned ones too.
int64_t stillColumns(const Config &config);

/// -exp(A_log), for each head of a recurrence.
Tensor decayRates(const Scope &w, std::string_view name, int64_t heads);

/// The weight of a norm over `groups` runs of columns, each of which has its own part of it.
Tensor groupNormWeight(const Scope &w, std::string_view name, int64_t groups, int64_t width);

/// For a family whose norms apply 1 + w: whether the 1 is still to be added.
bool storesShiftedNorms(const Scope &model);

/// Whether a layer has no attention, which a GGUF says by giving it no KV heads. Nothing for other
/// formats.
std::optional<bool> lacksAttention(const Config &layer);

} // namespace mlxcel::models
