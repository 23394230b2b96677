#include "runtime/text/ChannelReader.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/AtemCall.h"
#include "runtime/text/calls/Literal.h"

namespace mlxcel::text {
namespace {

/// Far longer than any header. A model that writes this much has left the format.
constexpr size_t LongestHeader = 1024;

/// The word after `sign`, or "".
std::string_view fieldOf(std::string_view header, std::string_view sign) {
  return takeUntil(header, sign) ? header.substr(0, header.find_first_of(" <\n")) : "";
}

} // namespace

ChannelReader::ChannelReader(const ReplyFormat &format, std::shared_ptr<const Json> tools)
    : channels(*format.channels), tools(std::move(tools)),
      takesCalls(format.tools != ToolSyntax::None),
      answerFollowsGrammar(format.answerFollowsGrammar),
      part(format.thought == Thought::Open ? Part::Thought
           : format.continuesMessage       ? Part::Answer
                                           : Part::Header) {}

Reply ChannelReader::push(std::string_view text) {
  pending += text;
  Reply news;
  while (part == Part::Header ? readHeader() : readText(news)) {
  }
  return news;
}

Reply ChannelReader::finish() {
  Reply news;
  // Text with no header at all is an answer. A header that was cut short is not.
  if (part == Part::Header && !contains(pending, "<|"))
    part = Part::Answer;
  if (part != Part::Header)
    give(std::exchange(pending, {}), news);
  endMessage(news);
  return news;
}

bool ChannelReader::readHeader() {
  const size_t end = findText(pending, MessageStart);
  if (std::min(end, pending.size() - partialMatch(pending, MessageStart)) > LongestHeader) {
    part = Part::Answer;
    return true;
  }
  if (end == std::string::npos)
    return false;
  const std::string_view header = std::string_view(pending).substr(0, end);
  std::string_view name = fieldOf(header, " to=");
  const bool isForFunction = !name.empty() && name != channels.thoughtWord &&
                             std::ranges::count(channels.readers, name) == 0;
  consume(name, "functions.");
  recipient = name;
  part = takesCalls && isForFunction                                     ? Part::Call
         : fieldOf(header, channels.thoughtSign) == channels.thoughtWord ? Part::Thought
                                                                         : Part::Answer;
  startsMessage = true;
  pending.erase(0, end + MessageStart.size());
  return true;
}

bool ChannelReader::readText(Reply &news) {
  if (part == Part::Answer && answerFollowsGrammar) {
    give(std::exchange(pending, {}), news);
    return false;
  }
  const std::string_view messageEnd = channels.thought.close;
  const size_t end = findText(pending, messageEnd);
  const size_t certain = std::min(end, pending.size() - partialMatch(pending, messageEnd));
  give(std::string_view(pending).substr(0, certain), news);
  pending.erase(0, certain);
  if (end == std::string::npos)
    return false;
  pending.erase(0, messageEnd.size());
  if (part == Part::Call && readCalls().empty()) // The tag may lie inside one of its strings.
    callText += messageEnd;
  else
    endMessage(news);
  return true;
}

void ChannelReader::give(std::string_view text, Reply &news) {
  if (part == Part::Call) {
    callText += text;
  } else if (!text.empty()) {
    const bool follows = std::exchange(part == Part::Thought ? hasThought : hasAnswer, true);
    const bool isNew = std::exchange(startsMessage, false);
    (part == Part::Thought ? news.reasoning : news.content)
        .append(follows && isNew ? "\n\n" : "")
        .append(text);
  }
}

std::vector<ToolCall> ChannelReader::readCalls() const {
  if (callSyntax(channels.syntax).body == CallBody::Atem)
    return readAtemCalls(callText, *tools);
  std::string_view rest = callText;
  const Json values = readLiteral(rest, ValueSchema(parametersOf(*tools, recipient)));
  if (!values.is_object() || !trimSpace(rest).empty())
    return {};
  return {{recipient, compactJson(values)}};
}

/// A call that cannot be read stays text.
void ChannelReader::endMessage(Reply &news) {
  if (part == Part::Call) {
    part = Part::Answer;
    const std::vector<ToolCall> calls = readCalls();
    news.toolCalls.insert(news.toolCalls.end(), calls.begin(), calls.end());
    if (calls.empty())
      give(callText, news);
    callText.clear();
  }
  part = Part::Header;
}

} // namespace mlxcel::text
