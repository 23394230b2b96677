// Replies as gpt-oss and Muse Glimmer write them: messages, each a header and a text. The header
// tells a thought from an answer, and a function as its recipient makes the text a call.
#pragma once

#include "runtime/text/Reply.h"

#include <memory>
#include <vector>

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
  std::vector<ToolCall> readCalls() const;
  void endMessage(Reply &news);

  const Channels &channels;
  std::shared_ptr<const Json> tools;
  bool takesCalls, answerFollowsGrammar;
  Part part;
  std::string pending;
  std::string recipient, callText;
  bool startsMessage = false, hasThought = false, hasAnswer = false;
};

} // namespace mlxcel::text
