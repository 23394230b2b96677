#include "runtime/text/Strings.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::text {
namespace {

constexpr std::string_view Space = " \t\n\v\f\r";

} // namespace

size_t findText(std::string_view text, std::string_view part, size_t from) {
  if (from > text.size() || part.size() > text.size() - from)
    return std::string_view::npos;
  if (part.empty())
    return from;
  const void *found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char *>(found) - text.data() : std::string_view::npos;
}

std::string replaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result += text;
  return result;
}

size_t partialMatch(std::string_view text, std::string_view whole) {
  size_t length = whole.empty() ? 0 : std::min(text.size(), whole.size() - 1);
  while (length && !text.ends_with(whole.substr(0, length)))
    --length;
  return length;
}

std::string_view trimLeft(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(Space)));
}

std::string_view trimRight(std::string_view text) {
  return text.substr(0, text.find_last_not_of(Space) + 1);
}

bool consume(std::string_view &text, std::string_view prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool skipTo(std::string_view &text, std::string_view expected) {
  text = trimLeft(text);
  return consume(text, expected);
}

std::optional<std::string_view> takeUntil(std::string_view &text, std::string_view end) {
  const size_t at = findText(text, end);
  if (at == std::string_view::npos)
    return std::nullopt;
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at + end.size());
  return taken;
}

} // namespace mlxcel::text
