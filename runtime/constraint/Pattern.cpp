#include "runtime/constraint/Pattern.h"

#include "runtime/constraint/Limits.h"
#include "runtime/support/Error.h"
#include "runtime/text/Utf8.h"

#include <charconv>
#include <vector>

namespace mlxcel::constraint {
namespace {

/// Where the letter, escape or class at the start of `text` ends.
size_t atomSize(std::string_view text) {
  if (text.starts_with("\\u{"))
    return std::min(text.find('}'), text.size() - 1) + 1;
  if (text[0] != '[')
    return std::min<size_t>(text[0] == '\\' ? 2 : 1, text.size());
  size_t at = 1;
  while (at < text.size() && text[at] != ']')
    at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// The larger count of a "{m,n}" at the start of `text`, which is taken.
size_t takeCount(std::string_view &text) {
  const size_t end = text.find_first_not_of("0123456789, ", 1);
  size_t most = 1;
  for (size_t at = 1; at < std::min(end, text.size()); ++at)
    if (uint32_t count = 0; std::isdigit(text[at]) && !std::isdigit(text[at - 1]))
      most = std::from_chars(&text[at], text.end(), count).ec == std::errc()
                 ? std::max<size_t>(most, count)
                 : UINT32_MAX;
  text.remove_prefix(end != text.npos && text[end] == '}' ? end + 1 : 1);
  return most;
}

/// Counts multiply where they nest, so a few bytes can ask for more states than memory holds.
void checkUnrolledSize(std::string_view text) {
  std::vector<size_t> groups{0}; // The size so far of each open one.
  size_t last = 0;
  while (!text.empty()) {
    if (text[0] == '{') {
      const size_t repeated = last * takeCount(text);
      groups.back() += repeated - std::exchange(last, repeated);
    } else {
      last = text[0] != '(';
      if (text[0] == '(') {
        groups.push_back(0);
      } else if (text[0] == ')' && groups.size() > 1) {
        last = groups.back();
        groups.pop_back();
      }
      groups.back() += last;
      text.remove_prefix(atomSize(text));
    }
    if (groups.back() > limits::PatternSize)
      fail("with its counts written out it is longer than {} characters", limits::PatternSize);
    if (std::ssize(groups) > limits::Nesting)
      fail("its groups nest more than {} deep", limits::Nesting);
  }
}

} // namespace

std::string spellPattern(std::string_view pattern) {
  checkGrammarSize(pattern);
  std::string spelt;
  while (!pattern.empty()) { // XGrammar would take each byte of a character for one.
    const text::Utf8Character next = text::readUtf8(pattern);
    spelt += next.code >= 0x20 && next.code < 0x7F
                 ? std::string(1, char(next.code))
                 : fmt::format("\\u{{{:x}}}", uint32_t(next.code));
    pattern.remove_prefix(next.size);
  }
  checkUnrolledSize(spelt);
  return spelt;
}

std::string wholeMatchPattern(std::string_view pattern) {
  const bool isOpenAtStart = !pattern.starts_with('^');
  std::string_view lastAtom;
  for (std::string_view rest = pattern; !rest.empty(); rest.remove_prefix(lastAtom.size()))
    lastAtom = rest.substr(0, atomSize(rest));
  const bool isOpenAtEnd = lastAtom != "$";
  if (isOpenAtStart == isOpenAtEnd)
    return spellPattern(pattern);
  return spellPattern(isOpenAtEnd ? fmt::format("({}).*", pattern.substr(1))
                                  : fmt::format(".*({})", pattern.substr(0, pattern.size() - 1)));
}

void checkGrammarSize(std::string_view grammar) {
  if (grammar.size() > limits::SourceBytes)
    fail("it is longer than {} bytes", limits::SourceBytes);
}

} // namespace mlxcel::constraint
