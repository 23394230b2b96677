// What llama.cpp's and MLX's converters do to weights and configs, besides renaming them.
#pragma once

#include "models/Scope.h"

namespace mlxcel::models {

// RoPE and attention.

/// A GGUF that names none is not scaled, whatever is `usual` for its family.
std::string ropeScheme(const Config &config, std::string_view usual);

/// The columns of a head that turn. A config gives their share, and a GGUF their number.
int64_t turnedColumns(const Config &config, int64_t headSize, double usualShare);

/// YaRN's `mscale`, which no GGUF holds.
double yarnWeight(const Config &config);

/// Gemma 3's models with the long context were trained with positions divided by 8. Ollama's files
/// do not say so.
bool leavesOutScaling(const Config &config);

/// Whether `position_embedding_type` turns RoPE off. A GGUF says that in a key of its own.
bool declinesRope(const Config &config);

/// Gemma 3's `query_pre_attn_scalar`, which no GGUF holds.
double scoreDivisor(const Config &config, int64_t layers, int64_t heads, int64_t headSize);

/// A GGUF says so by having no matrix for values.
bool usesKeysAsValues(const Scope &w);

/// Whether the rows of Q and K were reordered, so that RoPE turns adjacent columns together.
bool hasAdjacentPairs(const Config &config);

/// The columns of a query that latent attention does not turn. A GGUF counts the turned ones too.
int64_t stillColumns(const Config &config);

/// The positions that a layer's indexer takes together.
int64_t indexerSpan(const Config &layer);

// Recurrent layers.

int64_t deltaNetValueSize(const Config &config, int64_t heads);

/// Whether value heads are ordered so that their key heads take turns.
bool keyHeadsTakeTurns(const Config &config);

/// The activation of a Gated DeltaNet's gate, in a family whose config may name another. A GGUF
/// names none, and means the published models'.
std::string usualOutputGate(const Config &config);

/// -exp(A_log), for each head of a recurrence.
Tensor decayRates(const Scope &w, std::string_view name, int64_t heads);

/// The weight of a norm over `groups` runs of columns, each of which has its own part of it.
Tensor groupNormWeight(const Scope &w, std::string_view name, int64_t groups, int64_t width);

/// Whether a layer has no attention, which a GGUF says by giving it no KV heads. Nothing for other
/// formats.
std::optional<bool> lacksAttention(const Config &layer);

// Pictures.

/// After how many of its first layers a model adds more of a picture's features.
int64_t deepstackLayers(const Config &config);

/// Whether a Gemma 4's windows see the whole of a picture. A GGUF does not say, and of the
/// published models those without per-layer inputs do.
bool seesWholePictures(const Config &config);

// The rest of a model.

/// For a family whose norms apply 1 + w: whether the 1 is still to be added.
bool storesShiftedNorms(const Scope &model);

/// Every published Qwen3 renormalises its experts' weights, and a GGUF does not say so.
bool renormalisesUnasked(const Config &config);

/// Whether routed experts stand beside the dense MLP. A GGUF only counts them.
bool hasExpertBlock(const Config &config);

/// A GGUF that names none has none.
int64_t perLayerInputSize(const Config &config, int64_t usual);

/// A layer's tensor of integers. A GGUF has them as a key of the model, since it would round them.
ir::WideIntegers wideIntegers(const Scope &model, const Scope &w, std::string_view name,
                              int64_t count);

/// Where an MTP head's own tensors are, and those of its layer. In a GGUF both are the block after
/// the model's `layers`.
Scope mtpHeadOf(const Scope &model, int64_t layers);
Scope mtpLayerOf(const Scope &head);

} // namespace mlxcel::models
