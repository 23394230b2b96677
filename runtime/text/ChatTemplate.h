#pragma once

#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "runtime/text/ImageReader.h"
#include "runtime/text/MarkedText.h"
#include "runtime/text/ReplyFormat.h"

#include <cstdint>
#include <memory>
#include <vector>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::text {

class Tokenizer;

struct ChatPrompt {
  std::vector<int32_t> tokens;
  /// Ascending counts of tokens, each above 0 and below the total, at which a message begins. The
  /// last is the start of the generation prompt: the next turn shares at least that much.
  std::vector<int32_t> boundaries;
  ReplyFormat reply;
  /// The content of a final assistant message, with which `tokens` end and which the reply goes on.
  std::string continued;
};

/// A model's Jinja chat template. A request is an OpenAI chat-completions body, of which it reads
/// the messages, the tools and the template's variables.
/// A malformed request, or one that the template refuses, is an `Error`. Threads may share one.
class ChatTemplate {
public:
  /// From `file` if given, else chat_template.jinja, tokenizer_config.json or the GGUF. Keeps no
  /// reference to the checkpoint. A missing or broken template fails only when it is rendered.
  explicit ChatTemplate(const Checkpoint &checkpoint, const Path &file = {});
  ~ChatTemplate();

  /// True when the model has none.
  bool empty() const;

  /// What transformers makes of the request.
  MarkedText render(const Json &request) const;
  /// The same, once the messages are fitted to what the template accepts.
  ChatPrompt prompt(const Json &request, const Tokenizer &tokenizer,
                    ImageReader *imageReader = nullptr) const;

private:
  struct Parts;
  std::unique_ptr<const Parts> parts;
};

} // namespace mlxcel::text
