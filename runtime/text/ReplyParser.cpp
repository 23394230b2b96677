#include "runtime/text/ReplyParser.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"

namespace mlxcel::text {
namespace {

constexpr size_t NotFound = std::string_view::npos;
/// Each costs a reading of the whole call.
constexpr int MaxClosingTags = 64;

size_t endOfSpace(std::string_view text, size_t from) {
  return text.size() - trimLeft(text.substr(from)).size();
}

} // namespace

ReplyParser::ReplyParser(const ReplyFormat &format, const Json &request)
    : ReplyParser(format, std::make_shared<const Json>(jsonMember(request, "tools"))) {}

ReplyParser::ReplyParser(const ReplyFormat &format, std::shared_ptr<const Json> tools)
    : format(format), tools(std::move(tools)),
      state(format.thought == Thought::Open ? State::Text : State::Opening),
      inThought(format.thought == Thought::Open),
      skipsSpace((inThought || !format.reasoning.opening.empty()) && !format.continuesMessage) {
  if (format.channels)
    channels.emplace(format, this->tools);
}

Reply ReplyParser::push(std::string_view text) {
  if (channels)
    return channels->push(text);
  buffer.erase(0, buffer.size() - pending.size());
  pending = buffer += text;
  read();
  return std::exchange(news, {});
}

Reply ReplyParser::finish(bool wasCut) {
  if (channels)
    return channels->finish();
  atEnd = true;
  this->wasCut = wasCut;
  read();
  if (!skipsSpace)
    (inThought ? news.reasoning : news.content) += part().gap;
  return std::exchange(news, {});
}

void ReplyParser::read() {
  while (advance()) {
  }
}

bool ReplyParser::advance() {
  switch (state) {
  case State::Opening:
    return readOpening();
  case State::Text:
    return readText();
  case State::Verbatim:
    news.content += std::exchange(answer.gap, {});
    news.content += std::exchange(pending, {});
    return false;
  case State::Label:
    return readLabel();
  case State::Gap:
    return readFixed(format.reasoning.gap, State::Opening);
  case State::Call:
    return readCall();
  case State::AfterCall:
    return readAfterCall();
  case State::Head:
    return readHead();
  case State::Arguments:
    return readArguments();
  case State::Tail:
    return readFixed(tail, State::Text);
  }
  return false;
}

ReplyParser::Match ReplyParser::startsWith(std::string_view prefix, size_t from) const {
  const std::string_view text = pending.substr(from);
  if (prefix.empty())
    return Match::No;
  if (text.starts_with(prefix))
    return Match::Yes;
  return !atEnd && prefix.starts_with(text) ? Match::Undecided : Match::No;
}

void ReplyParser::give(size_t size) {
  std::string_view text = pending.substr(0, size);
  pending.remove_prefix(size);
  if (skipsSpace)
    text = trimLeft(text);
  Part &to = part();
  for (const char letter : text) {
    to.backticks = letter == '`' ? to.backticks + 1 : 0;
    to.inFence ^= to.backticks == 3;
    to.last = letter;
  }
  const std::string_view solid = trimRight(text);
  if (!solid.empty()) {
    (inThought ? news.reasoning : news.content).append(std::exchange(to.gap, {})).append(solid);
    to.hasText = true;
    skipsSpace = false;
  }
  to.gap += text.substr(solid.size());
}

void ReplyParser::dropMarker(size_t size) {
  pending.remove_prefix(size);
  skipsSpace = true;
  // What stood on its two sides must not run together.
  Part &of = part();
  of.gap = !of.hasText ? "" : of.gap.empty() ? "\n" : of.gap;
  of.last = '\n';
}

bool ReplyParser::readOpening() {
  if (format.answerFollowsGrammar) {
    const std::string_view open = format.thought == Thought::MayOpen ? format.reasoning.open : "";
    const std::string_view opening = open.empty() ? "" : format.reasoning.opening;
    const Match opens = startsWith(std::string(opening).append(open));
    if (opens == Match::Yes) {
      pending.remove_prefix(opening.size());
      return readThoughtMarker(open);
    }
    state = opens == Match::Undecided   ? state
            : format.callsFollowGrammar ? State::Head
                                        : State::Verbatim;
    return opens == Match::No;
  }
  if (const Tags tags = format.reasoning.answer; thought.hasText && !inAnswerTags) {
    const size_t start = endOfSpace(pending, 0);
    const Match opens = startsWith(tags.open, start);
    if (opens == Match::Undecided)
      return false;
    inAnswerTags = opens == Match::Yes;
    if (inAnswerTags)
      dropMarker(start + tags.open.size());
  }
  if (format.tools == ToolSyntax::BareJson && !format.continuesMessage) {
    const size_t start = endOfSpace(pending, 0);
    const Match opens = startsWith("{", start);
    if (opens == Match::Undecided)
      return false;
    if (opens == Match::Yes) {
      give(start);
      holdCall();
      return true;
    }
  }
  const bool hasMarkers =
      !format.reasoning.open.empty() || !callSyntax(format.tools).tags.open.empty();
  state = hasMarkers ? State::Text : State::Verbatim;
  return true;
}

bool ReplyParser::readText() {
  const ThoughtMarkup &reasoning = format.reasoning;
  const std::string_view answerEnd = inAnswerTags ? reasoning.answer.close : "";
  const std::string_view markers[] = {
      reasoning.open, reasoning.close, answerEnd, callSyntax(format.tools).tags.open,
      format.callsFollowGrammar ? "" : callSyntax(format.tools).keyword};
  for (size_t at = 0; at < pending.size(); ++at)
    for (const std::string_view marker : markers)
      if (const Match match = startsWith(marker, at); match != Match::No) {
        give(at);
        if (match == Match::Undecided)
          return false;
        if (marker == answerEnd)
          return readAnswerEnd();
        return marker == reasoning.open || marker == reasoning.close ? readThoughtMarker(marker)
                                                                     : readCallStart();
      }
  give(pending.size());
  return false;
}

/// Prose that speaks of a marker has a space or a quote before it, or shows it as code.
bool ReplyParser::readThoughtMarker(std::string_view marker) {
  const bool opens = marker == format.reasoning.open, endsThought = inThought && !opens;
  Part &in = part();
  const bool isQuoted =
      in.hasText && (in.inFence || std::string_view(" `'\"(*").find(in.last) != NotFound);
  if (!endsThought && (isQuoted || (!opens && in.hasQuotedOpening))) {
    in.hasQuotedOpening = opens;
    give(marker.size());
    return true;
  }
  dropMarker(marker.size());
  inThought = opens;
  if (opens)
    state = State::Label;
  else if (endsThought && !answer.hasText)
    state = format.answerFollowsGrammar ? State::Gap : State::Opening;
  if (endsThought)
    format.thought = Thought::Closed;
  return true;
}

/// Only the tag that ends the reply is markup.
bool ReplyParser::readAnswerEnd() {
  if (endOfSpace(pending, format.reasoning.answer.close.size()) < pending.size())
    give(1);
  else if (atEnd)
    dropMarker(pending.size());
  else
    return false;
  return true;
}

bool ReplyParser::readLabel() {
  const Match labelled = startsWith(format.reasoning.label);
  if (labelled == Match::Undecided)
    return false;
  pending.remove_prefix(labelled == Match::Yes ? format.reasoning.label.size() : 0);
  state = State::Text;
  return true;
}

/// Drops text that a grammar leaves no choice in.
bool ReplyParser::readFixed(std::string_view expected, State next) {
  if (startsWith(expected) == Match::Undecided)
    return false;
  dropMarker(std::min(expected.size(), pending.size()));
  state = next;
  return true;
}

ReplyParser::Match ReplyParser::startsCallBody(size_t from) const {
  const std::string_view open = callSyntax(format.tools).tags.open;
  while (startsWith(open, from = endOfSpace(pending, from)) == Match::Yes)
    from += open.size();
  // These may start with any name.
  const CallBody body = callSyntax(format.tools).body;
  if (body == CallBody::List || body == CallBody::Named || body == CallBody::KeyValue)
    return Match::Yes;
  const std::string_view json = body == CallBody::Gemma ? "" : "{";
  return std::max({startsWith(open, from), startsWith(callSyntax(format.tools).keyword, from),
                   startsWith(json, from)});
}

/// At a call's opening tag, or at the keyword that should have followed one.
bool ReplyParser::readCallStart() {
  const Part &in = part();
  Match isCall = Match::Yes;
  if (!pending.starts_with(callSyntax(format.tools).tags.open))
    isCall = (in.last == '\n' || !in.hasText) && !in.inFence ? Match::Yes : Match::No;
  else if (!format.callsFollowGrammar)
    isCall = in.last == '`' && in.backticks < 3 ? Match::No : startsCallBody(0);
  if (isCall == Match::Yes)
    holdCall();
  else if (isCall == Match::No)
    give(1);
  return isCall != Match::Undecided;
}

void ReplyParser::holdCall() {
  state = format.callsFollowGrammar ? State::Head : State::Call;
  searched = callStart;
  closingTags = 0;
}

/// A closing tag at which the call does not parse may lie inside one of its values.
bool ReplyParser::readCall() {
  const std::string_view close = callSyntax(format.tools).tags.close;
  while (!close.empty() && closingTags < MaxClosingTags) {
    const size_t at = findText(pending, close, searched);
    if (at == NotFound) {
      searched = std::max(searched, pending.size() - partialMatch(pending, close));
      break;
    }
    searched = at + close.size();
    ++closingTags;
    if (takeCalls(at, searched))
      return true;
  }
  if (closingTags < MaxClosingTags && !atEnd)
    return false;
  if (closingTags || !takeCalls(pending.size() - partialMatch(pending, close), pending.size()))
    giveUpCall();
  return true;
}

bool ReplyParser::takeCalls(size_t bodyEnd, size_t end) {
  const std::string_view open = callSyntax(format.tools).tags.open;
  const std::string_view body = pending.substr(callStart, bodyEnd - callStart);
  const std::vector<ToolCall> calls = parseToolCalls(
      format.tools, {body, !open.empty() && body.starts_with(open), closingTags > 0}, *tools);
  if (calls.empty())
    return false;
  std::ranges::copy(calls, std::back_inserter(inThought ? thoughtCalls : news.toolCalls));
  if (inThought)
    callStart = end;
  else
    dropMarker(end);
  state = State::AfterCall;
  return true;
}

/// Calls that come after a broken one may be examples inside its arguments, so they stay text too.
void ReplyParser::giveUpCall() {
  const bool wasProse =
      part().last == ' ' || !pending.starts_with(callSyntax(format.tools).tags.open);
  thoughtCalls.clear();
  callStart = 0;
  state = State::Text;
  if (inThought) {
    const size_t seen = closingTags == MaxClosingTags ? searched : pending.size();
    give(std::min(findText(pending, format.reasoning.close), seen));
    return;
  }
  const bool hasTags = format.tools != ToolSyntax::BareJson;
  give(1);
  if (!wasProse || !hasTags)
    state = State::Verbatim;
}

bool ReplyParser::readAfterCall() {
  const auto [open, close] = callSyntax(format.tools).tags;
  const size_t next = endOfSpace(pending, callStart);
  const Match closesAgain = startsWith(close, next);
  const Match opensAnother = inThought ? startsWith(open, next) : Match::No;
  if (closesAgain == Match::Undecided || opensAnother == Match::Undecided)
    return false;
  if (closesAgain == Match::Yes && inThought) {
    callStart = next + close.size();
  } else if (closesAgain == Match::Yes) {
    dropMarker(next + close.size());
  } else if (opensAnother == Match::Yes) {
    callStart = next;
    holdCall();
  } else if (inThought && next == pending.size() && !wasCut) {
    std::ranges::move(thoughtCalls, std::back_inserter(news.toolCalls));
    dropMarker(next);
    state = State::Text;
  } else { // A thought that goes on has only drafted its calls.
    const size_t closed = inThought ? findText(pending, format.reasoning.close) : NotFound;
    give(std::min(std::exchange(callStart, 0), closed));
    thoughtCalls.clear();
    state = State::Text;
  }
  return true;
}

bool ReplyParser::readHead() {
  bool isUndecided = false;
  for (const Json &tool : *tools) {
    const Json &function = jsonMember(tool, "function");
    const CallFrame frame(format.tools, textMember(function, "name"));
    const Match match = startsWith(frame.head + std::string(callSyntax(format.tools).nameEnd));
    isUndecided |= match == Match::Undecided;
    if (match != Match::Yes)
      continue;
    dropMarker(frame.head.size());
    inThought = false;
    news.toolCalls.push_back({std::string(textMember(function, "name"))});
    arguments = ArgumentStream::make(format.tools, ValueSchema(jsonMember(function, "parameters")));
    tail = frame.tail;
    state = State::Arguments;
    return true;
  }
  if (!isUndecided)
    state = State::Verbatim;
  return !isUndecided;
}

bool ReplyParser::readArguments() {
  ToolCall more;
  const bool hasEnded = arguments->read(pending, more.arguments);
  if (!more.arguments.empty())
    news.append({.toolCalls = {more}});
  if (hasEnded)
    state = State::Tail;
  return hasEnded;
}

} // namespace mlxcel::text
