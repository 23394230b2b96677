// Replies in gpt-oss's Harmony format: messages, each a header and a text. The header's channel
// tells a thought from an answer, and its recipient makes the text a call's arguments.
#pragma once

#include "runtime/text/Reply.h"

#include <memory>
#include <optional>

namespace mlxcel::text {

class ChannelReader {
public:
  ChannelReader(const ReplyFormat &format, std::shared_ptr<const Json> tools);

  Reply push(std::string_view text);
  Reply finish();

  bool isInThought() const { return part == Part::Thought; }

private:
  enum class Part : uint8_t { Header, Thought, Answer, Call };

  bool readHeader();
  bool readText(Reply &news);
  void give(std::string_view text, Reply &news);
  std::optional<std::string> readArguments() const;
  void endMessage(Reply &news);

  std::shared_ptr<const Json> tools;
  bool takesCalls, answerFollowsGrammar;
  Part part;
  std::string pending;
  std::string recipient, arguments;
  bool startsMessage = false, hasThought = false, hasAnswer = false;
};

} // namespace mlxcel::text
