// Values as Python prints them. Text keeps its marks through quoting and escaping.
#pragma once

#include "runtime/text/jinja/Value.h"

#include <optional>

namespace mlxcel::text::jinja {

/// Appends `str(value)`, within the limit on text.
void print(MarkedText &out, const Value &value);
/// `str(value)`, as a string value.
Value toString(const Value &value);
void printRepr(MarkedText &out, const Value &value);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  std::optional<MarkedText> indent;
  MarkedText itemSeparator{", "}, keySeparator{": "};
  bool sortKeys = false, ensureAscii = false;
};

MarkedText toJson(const Value &value, const JsonStyle &style);

/// Rewrites each character, keeping its mark.
MarkedText mapCharacters(const MarkedText &text,
                         const std::function<void(char32_t, std::string &)> &rewrite);

} // namespace mlxcel::text::jinja
