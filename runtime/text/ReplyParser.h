#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ReplyFormat.h"
#include "runtime/text/ToolCall.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> toolCalls;

  void append(const Reply &more);
};

/// Splits a reply into its parts as it streams. The sum of the results does not depend on how the
/// text was cut. A call is given once it is whole; one that does not parse stays in the content.
class ReplyParser {
public:
  /// `request` gives the tools' schemas, which type the arguments.
  ReplyParser(const ReplyFormat &format, const Json &request);

  Reply push(std::string_view text);
  Reply finish();

private:
  enum class State : uint8_t { Start, Reasoning, Content, Call };

  Reply read(bool atEnd);
  bool advance(Reply &reply, bool atEnd);
  bool readStart(bool atEnd);
  bool readUntil(std::string_view tag, std::string &part, bool atEnd);
  bool readCall(Reply &reply, bool atEnd);
  void enter(State next);

  ReplyFormat format;
  std::shared_ptr<const Json> tools;
  State state;
  std::string pending;
  size_t searched = 0;     // Of `pending`, for the end of a call.
  int closingTags = 0;     // Found so far in this call.
  bool skipsSpace = false; // White space next to a tag belongs to the markup.
};

} // namespace mlxcel::text
