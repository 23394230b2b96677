#include "runtime/text/ReplyParser.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"

namespace mlxcel::text {

void Reply::append(const Reply &more) {
  reasoning += more.reasoning;
  content += more.content;
  toolCalls.insert(toolCalls.end(), more.toolCalls.begin(), more.toolCalls.end());
}

ReplyParser::ReplyParser(const ReplyFormat &format, const Json &request)
    : format(format), tools(std::make_shared<Json>(jsonMember(request, "tools"))),
      state(State::Start) {
  if (format.startsInReasoning)
    enter(State::Reasoning);
}

Reply ReplyParser::push(std::string_view text) {
  pending += text;
  return read(false);
}

Reply ReplyParser::finish() { return read(true); }

Reply ReplyParser::read(bool atEnd) {
  Reply reply;
  while (advance(reply, atEnd)) {
  }
  return reply;
}

void ReplyParser::enter(State next) {
  state = next;
  skipsSpace = true;
}

/// Returns whether the state changed. If not, more text is needed.
bool ReplyParser::advance(Reply &reply, bool atEnd) {
  if (skipsSpace) {
    pending.erase(0, pending.size() - trimLeft(pending).size());
    skipsSpace = pending.empty();
  }
  switch (state) {
  case State::Start:
    return readStart(atEnd);
  case State::Reasoning:
    if (!readUntil(format.reasoning.close, reply.reasoning, atEnd))
      return false;
    pending = std::string(trimLeft(pending).substr(format.reasoning.close.size()));
    format.reasoning = {}; // Only the first block is reasoning.
    enter(State::Start);
    return true;
  case State::Content:
    if (!readUntil(format.toolTags().open, reply.content, atEnd))
      return false;
    state = State::Call;
    searched = closingTags = 0;
    return true;
  case State::Call:
    return readCall(reply, atEnd);
  }
  return false;
}

bool ReplyParser::readStart(bool atEnd) {
  std::string_view text = trimLeft(pending), open = format.reasoning.open;
  bool mayBeBareCall = format.tools == ToolSyntax::BareJson;
  if (!open.empty() && consume(text, open)) {
    pending = std::string(text);
    enter(State::Reasoning);
    return true;
  }
  if (!atEnd && open.starts_with(text) && (!open.empty() || mayBeBareCall || skipsSpace))
    return false;
  state = mayBeBareCall && text.starts_with('{') ? State::Call : State::Content;
  return true;
}

/// Moves text to `part`. Returns true when `pending` starts with the tag, after any white space.
bool ReplyParser::readUntil(std::string_view tag, std::string &part, bool atEnd) {
  std::string_view text = pending;
  size_t found = tag.empty() ? std::string::npos : findText(text, tag);
  if (found != std::string::npos)
    text = trimRight(text.substr(0, found));
  else if (!atEnd && !tag.empty())
    text = trimRight(text.substr(0, text.size() - partialMatch(text, tag)));
  part += text;
  pending.erase(0, text.size());
  return found != std::string::npos;
}

bool ReplyParser::readCall(Reply &reply, bool atEnd) {
  Tags tags = format.toolTags();
  size_t begin = pending.size() - trimLeft(pending).size() + tags.open.size();
  auto take = [&](size_t bodyEnd, size_t end) {
    std::string_view body = std::string_view(pending).substr(begin, bodyEnd - begin);
    std::vector<ToolCall> calls = parseToolCalls(format.tools, body, *tools);
    if (calls.empty())
      return false;
    reply.toolCalls.insert(reply.toolCalls.end(), calls.begin(), calls.end());
    pending.erase(0, end);
    enter(State::Content);
    return true;
  };

  // A closing tag at which the call does not parse may lie inside one of its strings.
  constexpr int MaxClosingTags = 8;
  while (!tags.close.empty() && closingTags < MaxClosingTags) {
    size_t at = findText(pending, tags.close, std::max(begin, searched));
    if (at == std::string::npos) {
      searched = pending.size() - partialMatch(pending, tags.close);
      break;
    }
    searched = at + tags.close.size();
    ++closingTags;
    if (take(at, searched))
      return true;
  }
  if (closingTags < MaxClosingTags && !atEnd)
    return false;
  if (!closingTags && take(pending.size(), pending.size())) // Bare, or ended without the tag.
    return true;
  size_t end =
      closingTags ? findText(pending, tags.close, begin) + tags.close.size() : pending.size();
  reply.content += pending.substr(0, end);
  pending.erase(0, end);
  state = State::Content;
  return true;
}

} // namespace mlxcel::text
