#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text {

constexpr int32_t NoToken = -1;

/// Strings by id in one block of memory, which loads much faster than a string for each.
class StringTable {
public:
  static constexpr int32_t MaxSize = 1 << 22;

  void set(int64_t id, std::string_view text);
  int32_t size() const { return static_cast<int32_t>(ranges.size()); }
  /// Empty for an id that was never set.
  std::string_view operator[](int32_t id) const {
    if (id < 0 || id >= size())
      return {};
    return {bytes.data() + ranges[id].begin, ranges[id].size};
  }

private:
  struct Range {
    uint32_t begin = 0, size = 0;
  };

  std::string bytes;
  std::vector<Range> ranges;
};

/// The tokens as the file spells them, by id and by spelling.
class Vocabulary {
public:
  Vocabulary() = default;
  explicit Vocabulary(StringTable table);

  int32_t size() const { return spellings.size(); }
  std::string_view spelling(int32_t id) const { return spellings[id]; }
  int32_t find(std::string_view spelling) const;

private:
  size_t slotFor(std::string_view spelling, uint64_t hash) const;

  struct Slot {
    int32_t id = NoToken;
    uint32_t hashTop = 0; // Spares most comparisons, each of which is two cache misses.
  };

  StringTable spellings;
  std::vector<Slot> slots{1};
};

/// Byte-level BPE spells each byte as a printable character.
void appendByteLevel(std::string &spelling, std::string_view bytes);
std::string decodeByteLevel(std::string_view spelling);

/// Byte fallback spells a byte as "<0x0A>". Gives -1 for any other token.
int fallbackByte(std::string_view spelling);

} // namespace mlxcel::text
