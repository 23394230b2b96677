// Reads the bodies of the two completion routes.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/server/Choice.h"

namespace mlxcel::engine {
class Model;
} // namespace mlxcel::engine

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

Job readChatJob(Body &body, const engine::Request &defaults, const engine::Model &model);
Job readCompletionJob(Body &body, const engine::Request &defaults, const engine::Model &model);

} // namespace mlxcel::server
