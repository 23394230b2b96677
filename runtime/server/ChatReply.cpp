#include "runtime/server/ChatReply.h"

#include <nlohmann/json.hpp>

namespace mlxcel::server {

text::Reply ChatReply::add(const engine::TokenEvent &event) {
  thoughtTokens += parser.isInThought();
  return admit(parser.push(event.text));
}

text::Reply ChatReply::finish(const engine::Completion &end) {
  return admit(parser.finish(!end.isWhole));
}

bool ChatReply::endsInCall() const { return calls > 0 && !Json::accept(lastArguments); }

text::Reply ChatReply::admit(text::Reply news) {
  for (text::ToolCall &call : std::exchange(news.toolCalls, {})) {
    calls += !call.name.empty();
    if (!allowsManyCalls && calls > 1)
      continue;
    if (!call.name.empty())
      lastArguments.clear();
    lastArguments += call.arguments;
    news.toolCalls.push_back(std::move(call));
  }
  return news;
}

} // namespace mlxcel::server
