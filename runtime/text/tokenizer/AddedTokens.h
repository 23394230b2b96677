#pragma once

#include "runtime/text/MarkedText.h"

#include <bitset>
#include <cstdint>
#include <functional>
#include <unordered_map>

namespace mlxcel::text {

/// A token that is matched whole, before BPE sees the text.
struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool isControl = false;
  bool normalized = false; // Sought in the normalized text.
  bool stripsLeft = false, stripsRight = false, singleWord = false;
};

/// Finds added tokens: the leftmost first, and the longest of those.
class AddedTokens {
public:
  static constexpr size_t MaxTokenBytes = 1024;

  void add(const AddedToken &token);
  const AddedToken *find(std::string_view text) const;

  /// Appends the tokens to `ids`, and calls `plain` in turn for the text between them. No control
  /// token takes a byte that `marks`, if given, has from a request.
  void split(std::string_view text, const MarkedText *marks, std::vector<int32_t> &ids,
             const std::function<void(std::string_view)> &plain) const;

private:
  /// 0, the root, for none.
  uint32_t child(uint32_t node, char byte) const;
  const AddedToken *longestAt(std::string_view text, size_t begin, const MarkedText *marks) const;

  std::vector<AddedToken> tokens;
  std::bitset<256> firstBytes;
  std::unordered_map<uint64_t, uint32_t> edges; // Of a trie, by node and byte.
  std::vector<int32_t> tokenAtNode{-1};
};

} // namespace mlxcel::text
