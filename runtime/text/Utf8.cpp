#include "runtime/text/Utf8.h"

#include "runtime/support/Text.h"

#include <utf8proc.h>

namespace mlxcel::text {
namespace {

constexpr char32_t Replacement = 0xFFFD;

bool isContinuation(char byte) { return (byte & 0xC0) == 0x80; }

} // namespace

Utf8Character readUtf8(std::string_view text) {
  auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80)
    return {lead, 1, Utf8Character::Valid};
  if (lead < 0xC2 || lead > 0xF4)
    return {Replacement, 1, Utf8Character::Invalid};
  int size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (int i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (static_cast<size_t>(i) == text.size())
      return {Replacement, i, Utf8Character::CutShort};
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high)
      return {Replacement, i, Utf8Character::Invalid};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size, Utf8Character::Valid};
}

size_t previousUtf8(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && end - begin < 4 && isContinuation(text[begin]))
    --begin;
  return begin + readUtf8(text.substr(begin, end - begin)).size == end ? begin : end - 1;
}

size_t countUtf8(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count)
    text.remove_prefix(readUtf8(text).size);
  return count;
}

size_t validUtf8Prefix(std::string_view text) {
  size_t end = 0;
  while (end < text.size()) {
    Utf8Character next = readUtf8(text.substr(end));
    if (next.status != Utf8Character::Valid)
      break;
    end += next.size;
  }
  return end;
}

size_t completeUtf8Prefix(std::string_view text) {
  if (text.empty())
    return 0;
  size_t last = previousUtf8(text, text.size());
  return readUtf8(text.substr(last)).status == Utf8Character::CutShort ? last : text.size();
}

std::string repairUtf8(std::string_view text) {
  std::string repaired;
  while (true) {
    size_t valid = validUtf8Prefix(text);
    repaired += text.substr(0, valid);
    if (valid == text.size())
      return repaired;
    appendUtf8(repaired, Replacement);
    text.remove_prefix(valid + readUtf8(text.substr(valid)).size);
  }
}

bool isWhiteSpace(char32_t code) {
  if (code < 0x80)
    return code == ' ' || (code >= '\t' && code <= '\r');
  utf8proc_category_t category = utf8proc_category(code);
  return code == 0x85 || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

} // namespace mlxcel::text
