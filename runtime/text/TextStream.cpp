#include "runtime/text/TextStream.h"

#include "runtime/text/Strings.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <utility>

namespace mlxcel::text {

StopStrings::StopStrings(std::vector<std::string> strings) : stops(std::move(strings)) {
  std::erase(stops, "");
}

std::string StopStrings::push(std::string_view text) {
  if (!match.empty())
    return {};
  held += text;
  // The stop string that ends first wins, so the result does not depend on how the text was cut.
  std::pair<size_t, size_t> endAndBegin{std::string::npos, 0};
  size_t undecided = 0;
  for (const std::string &stop : stops) {
    if (size_t at = findText(held, stop); at != std::string::npos)
      endAndBegin = std::min(endAndBegin, {at + stop.size(), at});
    undecided = std::max(undecided, partialMatch(held, stop));
  }
  const auto [end, begin] = endAndBegin;
  const bool stopped = end != std::string::npos;
  if (stopped)
    match = held.substr(begin, end - begin);
  std::string passed = held.substr(0, stopped ? begin : held.size() - undecided);
  held.erase(0, stopped ? held.size() : passed.size());
  return passed;
}

void StopStrings::stopIfNamed(std::string_view token) {
  if (match.empty() && std::ranges::find(stops, token) != stops.end())
    match = token;
}

std::string StopStrings::finish() { return std::exchange(held, {}); }

TextStream::TextStream(const Tokenizer &tokenizer, std::vector<std::string> stops)
    : tokenizer(&tokenizer), stops(std::move(stops)) {}

std::string TextStream::push(int32_t token) {
  std::string_view piece = tokenizer->piece(token);
  if (tokenizer->isHidden(token)) {
    stops.stopIfNamed(piece);
    return stopped() ? stops.finish() : std::string();
  }
  partialCharacter += piece;
  size_t complete = completeUtf8Prefix(partialCharacter);
  std::string text = repairUtf8(std::string_view(partialCharacter).substr(0, complete));
  partialCharacter.erase(0, complete);
  return stops.push(text);
}

std::string TextStream::finish() {
  std::string text = stops.push(repairUtf8(std::exchange(partialCharacter, {})));
  return text + stops.finish();
}

} // namespace mlxcel::text
