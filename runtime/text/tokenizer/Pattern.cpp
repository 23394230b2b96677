#include "runtime/text/tokenizer/Pattern.h"

#include "runtime/support/Error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

namespace mlxcel::text {
namespace {

std::string describe(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char *>(message);
}

/// PCRE2's \s takes U+180E too, unlike that of the library which the patterns were written for.
std::string withUnicodeSpace(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    std::string_view item = source.substr(i, source[i] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    i += item.size() - 1;
  }
  return result;
}

struct MatchState {
  MatchState() = default;
  MatchState(const MatchState &) = delete;
  ~MatchState() {
    pcre2_match_data_free(data);
    pcre2_match_context_free(context);
  }

  pcre2_match_data *data = pcre2_match_data_create(1, nullptr);
  pcre2_match_context *context = pcre2_match_context_create(nullptr);
};

} // namespace

Pattern Pattern::regex(std::string_view source) {
  return {withUnicodeSpace(source), PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {std::string(text), PCRE2_LITERAL}; }

Pattern::Pattern(std::string_view source, unsigned options) {
  int error;
  PCRE2_SIZE offset;
  code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                           options | PCRE2_UTF, &error, &offset, nullptr),
             pcre2_code_free);
  if (!code)
    fail("the tokenizer's pattern is invalid: {}", describe(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE); // Where this fails, matching is only slower.
}

void Pattern::forEachMatch(std::string_view text,
                           const std::function<void(size_t, size_t)> &visit) const {
  // `visit` may match other patterns, so nothing in here is read after it is called.
  thread_local MatchState state;
  auto steps = static_cast<uint32_t>(std::min<size_t>(UINT32_MAX, 1'000'000 + 16 * text.size()));
  for (size_t at = 0; at < text.size();) {
    pcre2_set_match_limit(state.context, steps);
    int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                             PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, state.data, state.context);
    if (result == PCRE2_ERROR_NOMATCH)
      return;
    if (result < 0)
      fail("the tokenizer's pattern failed on this text: {}", describe(result));
    const PCRE2_SIZE *range = pcre2_get_ovector_pointer(state.data);
    size_t begin = range[0], end = range[1];
    if (begin < at || end <= begin)
      fail("the tokenizer's pattern matched backwards");
    visit(begin, end);
    at = end;
  }
}

} // namespace mlxcel::text
