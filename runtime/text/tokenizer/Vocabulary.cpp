#include "runtime/text/tokenizer/Vocabulary.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Utf8.h"

#include <array>
#include <bit>
#include <charconv>

namespace mlxcel::text {
namespace {

/// A printable byte of Latin-1 stands for itself. The other 68 take the codes from U+0100 on.
struct ByteAlphabet {
  std::array<char16_t, 256> codes{};
  std::array<int16_t, 256 + 68> bytes{};

  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char16_t spare = 256;
    for (int16_t byte = 0; byte < 256; ++byte) {
      bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      codes[byte] = printable ? byte : spare++;
      bytes[codes[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet Alphabet;

} // namespace

void StringTable::set(int64_t id, std::string_view text) {
  if (id < 0 || id >= MaxSize)
    fail("token id {} is outside the limit of {} tokens", id, MaxSize);
  if (bytes.size() + text.size() > UINT32_MAX)
    fail("the vocabulary is larger than 4 GB");
  if (id >= size())
    ranges.resize(id + 1);
  ranges[id] = {static_cast<uint32_t>(bytes.size()), static_cast<uint32_t>(text.size())};
  bytes += text;
}

Vocabulary::Vocabulary(StringTable table)
    : spellings(std::move(table)), slots(std::bit_ceil(2 * static_cast<size_t>(size()) + 1)) {
  for (int32_t id = 0; id < size(); ++id) {
    if (spellings[id].empty())
      continue;
    uint64_t hash = std::hash<std::string_view>()(spellings[id]);
    slots[slotFor(spellings[id], hash)] = {id, static_cast<uint32_t>(hash >> 32)};
  }
}

size_t Vocabulary::slotFor(std::string_view spelling, uint64_t hash) const {
  size_t mask = slots.size() - 1, at = hash & mask;
  while (slots[at].id != NoToken &&
         (slots[at].hashTop != hash >> 32 || spellings[slots[at].id] != spelling))
    at = (at + 1) & mask;
  return at;
}

int32_t Vocabulary::find(std::string_view spelling) const {
  return slots[slotFor(spelling, std::hash<std::string_view>()(spelling))].id;
}

void appendByteLevel(std::string &spelling, std::string_view bytes) {
  for (unsigned char byte : bytes)
    appendUtf8(spelling, Alphabet.codes[byte]);
}

std::string decodeByteLevel(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    Utf8Character next = readUtf8(rest);
    if (next.code >= Alphabet.bytes.size() || Alphabet.bytes[next.code] < 0)
      return std::string(spelling);
    bytes += static_cast<char>(Alphabet.bytes[next.code]);
    rest.remove_prefix(next.size);
  }
  return bytes;
}

int fallbackByte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>')
    return -1;
  unsigned byte = 0;
  bool isHex = std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5];
  return isHex ? static_cast<int>(byte) : -1;
}

} // namespace mlxcel::text
