#pragma once

#include "runtime/server/ChatReply.h"
#include "runtime/server/completions/LogprobsJson.h"
#include "runtime/support/Json.h"

#include <memory>

namespace mlxcel::server {

/// Gathers one reply, as an item of a response's `choices`. A stream takes it piece by piece, and a
/// plain response is the same thing taken once, so the two cannot differ.
class Choice {
public:
  virtual ~Choice() = default;

  virtual void addPromptScores(const std::vector<engine::TokenLogprobs> &) {}
  virtual void addToken(const engine::TokenEvent &event) = 0;
  virtual void finish(const engine::Completion &end) = 0;

  /// What came since the last call, without its `index` and `logprobs`. Null when a stream has
  /// nothing to say.
  virtual Json take(bool forStream) = 0;
  /// The `logprobs` that go with it, as JSON text.
  virtual void takeLogprobs(const TextSink &write) = 0;
};

/// The prompt, to be given back before the reply.
struct Echo {
  std::string text;
  std::vector<int32_t> tokens;
};

std::unique_ptr<Choice> makeChatChoice(const text::Tokenizer &tokenizer,
                                       const engine::Request &settings, const ChatShape &shape);
std::unique_ptr<Choice> makeTextChoice(const text::Tokenizer &tokenizer,
                                       const engine::Request &settings, const Echo &echo);

} // namespace mlxcel::server
