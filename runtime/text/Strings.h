#pragma once

#include "runtime/support/Text.h"

#include <optional>
#include <string>
#include <string_view>

namespace mlxcel::text {

/// The first `part` from `from` on, or npos. Linear, which `string_view::find` is not.
size_t findText(std::string_view text, std::string_view part, size_t from = 0);

inline bool contains(std::string_view text, std::string_view part) {
  return findText(text, part) != std::string_view::npos;
}

/// `from` is not empty.
std::string replaceAll(std::string_view text, std::string_view from, std::string_view to);

/// The length of the longest end of `text` that is a proper prefix of `whole`.
size_t partialMatch(std::string_view text, std::string_view whole);

/// Without ASCII white space.
std::string_view trimLeft(std::string_view text);
std::string_view trimRight(std::string_view text);

/// Drops `prefix` from `text` if it is there.
bool consume(std::string_view &text, std::string_view prefix);
/// The same after any white space, which is dropped in either case.
bool skipTo(std::string_view &text, std::string_view expected);
/// Takes the text up to `end`, and drops `end`. Nothing, and no change, if that is not there.
std::optional<std::string_view> takeUntil(std::string_view &text, std::string_view end);

} // namespace mlxcel::text
