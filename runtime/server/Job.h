// Reads the bodies of the two completion routes.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/server/Choice.h"

namespace mlxcel {

class Body;
class ChatTemplate;

/// One HTTP request: `copies` replies to each prompt, in that order.
struct Job {
  bool isChat = false;
  bool streams = false;
  bool streamsUsage = false;
  Request settings; // Without a prompt.
  std::vector<Prompt> prompts;
  int copies = 1;
  std::vector<std::unique_ptr<Choice>> choices;

  Request request(size_t choice) const;
};

Job readChatJob(Body &body, const Request &defaults, const ChatTemplate &chatTemplate,
                const Tokenizer &tokenizer);
Job readCompletionJob(Body &body, const Request &defaults, const Tokenizer &tokenizer);

} // namespace mlxcel
