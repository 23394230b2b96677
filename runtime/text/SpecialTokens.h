// What a checkpoint says about its special tokens, outside the vocabulary itself.
#pragma once

#include "runtime/support/Json.h"

#include <cstdint>
#include <vector>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::text {

/// tokenizer_config.json, or a GGUF's special tokens. Each `*_token` is a plain string or absent.
Json readTokenizerConfig(const Checkpoint &checkpoint);

/// The EOS ids of config.json and generation_config.json, or of a GGUF's metadata.
std::vector<int32_t> declaredEosIds(const Checkpoint &checkpoint);

/// The ids that the checkpoint says must never be generated.
std::vector<int32_t> suppressedIds(const Checkpoint &checkpoint);

} // namespace mlxcel::text
