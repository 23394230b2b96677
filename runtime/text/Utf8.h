#pragma once

#include <string>
#include <string_view>

namespace mlxcel::text {

struct Utf8Character {
  enum Status : unsigned char { Valid, Invalid, CutShort };

  char32_t code; // U+FFFD unless valid.
  int size;      // At least 1. For a bad character, its longest prefix that could have been valid.
  Status status;
};

/// The first character of a text that is not empty.
Utf8Character readUtf8(std::string_view text);

/// Where the character that ends at `end` begins. `end` is above 0.
size_t previousUtf8(std::string_view text, size_t end);
size_t countUtf8(std::string_view text);
size_t validUtf8Prefix(std::string_view text);

/// The length without a last character that more bytes could complete.
size_t completeUtf8Prefix(std::string_view text);

/// Replaces each bad character with U+FFFD, as Python and Rust do.
std::string repairUtf8(std::string_view text);

/// Unicode's White_Space property.
bool isWhiteSpace(char32_t code);

} // namespace mlxcel::text
