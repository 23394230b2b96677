// A choice's `logprobs`. A token with 20 alternatives takes 200 bytes as the engine gives it, 1.5
// kB as text and 10 kB as a `Json` value, so it becomes JSON only on its way out, a token at a
// time.
#pragma once

#include "runtime/engine/Logprobs.h"

#include <functional>
#include <string_view>

namespace mlxcel::text {
class Tokenizer;
} // namespace mlxcel::text

namespace mlxcel::server {

using TextSink = std::function<void(std::string_view)>;

/// In the shape of /v1/chat/completions.
void writeChatLogprobs(std::span<const engine::TokenLogprobs> scores,
                       const text::Tokenizer &tokenizer, const TextSink &write);

struct PlacedLogprobs : engine::TokenLogprobs {
  size_t offset = 0;    // Of the token in the text, in characters.
  bool isScored = true; // Nothing predicts a prompt's first token.
};

/// In the shape of /v1/completions.
void writeTextLogprobs(std::span<const PlacedLogprobs> scores, const text::Tokenizer &tokenizer,
                       const TextSink &write);

} // namespace mlxcel::server
