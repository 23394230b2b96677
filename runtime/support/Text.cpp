#include "runtime/support/Text.h"

#include "runtime/support/Error.h"
#include "runtime/support/TextEncoding.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <vector>

namespace mlxcel {

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(
          row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != to[j - 1])}));
  }
  return row.back();
}

std::string readTextFile(const Path &path) {
  std::string bytes = readFile(path);
  refuseLfsPointer(bytes, path);
  return decodeText(std::move(bytes), path.string());
}

void refuseLfsPointer(std::string_view bytes, const Path &path) {
  if (bytes.starts_with("version https://git-lfs."))
    fail("{} is a Git LFS pointer, not the file itself: run `git lfs pull` in its folder",
         path.string());
}

void appendUtf8(std::string &text, char32_t codePoint) {
  const int trailing = (codePoint >= 0x80) + (codePoint >= 0x800) + (codePoint >= 0x10000);
  text += static_cast<char>((trailing ? 0xff80 >> trailing : 0) | codePoint >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (codePoint >> 6 * i & 0x3f));
}

std::string_view trimSpace(std::string_view text) {
  constexpr std::string_view Space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(Space), text.size()));
  return text.substr(0, text.find_last_not_of(Space) + 1);
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char &letter : lower)
    if (letter >= 'A' && letter <= 'Z')
      letter += 'a' - 'A';
  return lower;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string &part : parts)
    text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string upperCase(std::string_view text) {
  std::string upper(text);
  for (char &letter : upper)
    if (letter >= 'a' && letter <= 'z')
      letter -= 'a' - 'A';
  return upper;
}

std::string percentDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = text[at];
    if (byte == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr == &text[at + 2] + 1)
      at += 2;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::string printable(std::string_view text) {
  constexpr size_t Longest = 200;
  std::string shown;
  for (const char letter : text.substr(0, Longest))
    if (letter >= ' ' && letter <= '~')
      shown += letter;
    else
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  return text.size() > Longest ? shown + "..." : shown;
}

std::string_view nearestWord(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = lowerCase(word);
  const auto nearest = std::min_element(
      candidates.begin(), candidates.end(), [&](std::string_view left, std::string_view right) {
        return editDistance(lower, left) < editDistance(lower, right);
      });
  const size_t letters = lower.size() - std::min(lower.find_first_not_of('-'), lower.size());
  if (nearest != candidates.end() &&
      editDistance(lower, *nearest) <= std::max<size_t>((letters + 1) / 3, 1))
    return *nearest;
  // "temperature" is near to "temp" in meaning, though not in edits.
  const auto abbreviation = std::ranges::find_if(candidates, [&](std::string_view other) {
    const size_t shared = std::min(lower.size(), other.size());
    return shared - std::min(shared, lower.size() - letters) > 3 &&
           lower.starts_with(other.substr(0, shared));
  });
  return abbreviation == candidates.end() ? std::string_view() : *abbreviation;
}

} // namespace mlxcel
