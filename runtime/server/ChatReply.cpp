#include "runtime/server/ChatReply.h"

namespace mlxcel::server {

text::Reply ChatReply::add(const engine::TokenEvent &event) {
  thoughtTokens += parser.isInThought();
  return admit(parser.push(event.text));
}

text::Reply ChatReply::finish(const engine::Completion &end) {
  return admit(parser.finish(end.reason != engine::FinishReason::Stop || !end.stopString.empty()));
}

text::Reply ChatReply::admit(text::Reply news) {
  for (text::ToolCall &call : std::exchange(news.toolCalls, {})) {
    calls += !call.name.empty();
    if (allowsManyCalls || calls == 1)
      news.toolCalls.push_back(std::move(call));
  }
  return news;
}

} // namespace mlxcel::server
