// Reads the bodies of the two completion routes.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/server/Choice.h"

namespace mlxcel::text {
class ChatTemplate;
} // namespace mlxcel::text

namespace mlxcel::server {

class Body;

/// One HTTP request: `copies` replies to each prompt, in that order.
struct Job {
  bool isChat = false;
  bool streams = false;
  bool streamsUsage = false;
  engine::Request settings; // Without a prompt.
  std::vector<engine::Prompt> prompts;
  int copies = 1;
  std::vector<std::unique_ptr<Choice>> choices;

  engine::Request request(size_t choice) const;
};

Job readChatJob(Body &body, const engine::Request &defaults, const text::ChatTemplate &chatTemplate,
                const text::Tokenizer &tokenizer);
Job readCompletionJob(Body &body, const engine::Request &defaults,
                      const text::Tokenizer &tokenizer);

} // namespace mlxcel::server
