#pragma once

#include "runtime/engine/Request.h"
#include "runtime/text/ReplyParser.h"

namespace mlxcel::server {

/// What a chat request's replies may hold.
struct ChatShape {
  text::ReplyFormat format;
  std::shared_ptr<const Json> tools;
  bool allowsManyCalls = true;
};

/// Reads one reply to a chat, for whichever API it goes out by.
class ChatReply {
public:
  explicit ChatReply(const ChatShape &shape)
      : parser(shape.format, shape.tools), allowsManyCalls(shape.allowsManyCalls) {}

  text::Reply add(const engine::TokenEvent &event);
  text::Reply finish(const engine::Completion &end);

  /// Once it has finished: whether it stopped among a call's arguments, which were sent as they
  /// came.
  bool endsInCall() const;
  bool hasWholeCalls() const { return calls > 0 && !endsInCall(); }
  int reasoningTokens() const { return thoughtTokens; }

private:
  text::Reply admit(text::Reply news);

  text::ReplyParser parser;
  bool allowsManyCalls;
  int calls = 0, thoughtTokens = 0;
  std::string lastArguments;
};

} // namespace mlxcel::server
