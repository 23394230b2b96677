// Reads the bodies of the two completion routes. The other APIs' bodies are translated to the chat
// route's.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/server/ChatReply.h"

namespace mlxcel::engine {
class Model;
class Scheduler;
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
  /// Submits every choice, as one `group`. No other thread may submit meanwhile.
  void submitTo(engine::Scheduler &scheduler, uint64_t group,
                const std::function<engine::Listener(size_t choice)> &listenerOf) const;
};

/// Of the fields that a chat's template reads, before any defaults are added to them.
void checkChatFields(Body &body);

Job readChatJob(Body &body, const engine::Request &defaults, const engine::Model &model);
Job readCompletionJob(Body &body, const engine::Request &defaults, const engine::Model &model);

} // namespace mlxcel::server
