// The one place where the bytes of a file or a pipe become text.
#pragma once

#include <string>
#include <string_view>

namespace mlxcel {

/// UTF-8 without a byte-order mark, from UTF-8, UTF-16 or UTF-32. Without a mark the last two must
/// open in ASCII. Bytes that are neither pass unchanged, for their reader to judge, and so do line
/// ends. `name` is for the error about a broken UTF-16 or UTF-32 sequence.
std::string decodeText(std::string bytes, std::string_view name);

/// Whether `decodeText` takes what starts with these bytes for UTF-16 or UTF-32.
bool isWideText(std::string_view opening);

} // namespace mlxcel
