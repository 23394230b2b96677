// Reads the bodies of the two completion routes. The other APIs' bodies are translated to the chat
// route's.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/server/ChatReply.h"

namespace mlxcel::engine {
class Model;
} // namespace mlxcel::engine

namespace mlxcel::server {

class Body;

/// One HTTP request: `copies` replies to each prompt, in that order.
struct Job {
  bool streams = false;
  engine::Request settings; // Without a prompt.
  std::vector<engine::Prompt> prompts;
  int copies = 1;
  std::optional<ChatShape> chat;
  std::vector<std::string> echoes; // Each prompt's text, if it is to be given back.

  size_t choices() const { return prompts.size() * copies; }
  engine::Request request(size_t choice) const;
};

Job readChatJob(Body &body, const engine::Request &defaults, const engine::Model &model);
Job readCompletionJob(Body &body, const engine::Request &defaults, const engine::Model &model);

} // namespace mlxcel::server
