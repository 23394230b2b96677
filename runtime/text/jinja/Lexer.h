#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel::text::jinja {

struct Token {
  enum Kind : uint8_t {
    Text,
    OutputBegin,    // {{
    StatementBegin, // {%
    TagEnd,         // }} or %}
    Name,
    Number,
    String, // With its escapes resolved.
    Symbol,
    End,
  };

  Kind kind;
  std::string text;
  int line;
};

/// Drops comments and the white space around tags, with `trim_blocks` and `lstrip_blocks` set.
std::vector<Token> lex(std::string_view source);

} // namespace mlxcel::text::jinja
