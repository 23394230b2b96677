// Text as people save and type it.
#pragma once

#include "runtime/support/File.h"

#include <span>
#include <string>
#include <string_view>

namespace mlxcel {

/// `decodeText` of a file. A Git LFS pointer in its place is an error.
std::string readTextFile(const Path &path);

/// Fails when `bytes`, the start of the file at `path`, is a Git LFS pointer.
void refuseLfsPointer(std::string_view bytes, const Path &path);

void appendUtf8(std::string &text, char32_t codePoint);

std::string_view trimSpace(std::string_view text);

/// Of ASCII letters only.
std::string lowerCase(std::string_view text);
std::string upperCase(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator);

/// Of a part of a URL. A `%` that starts no escape stays.
std::string percentDecode(std::string_view text);

/// A name from an untrusted file, cut short and with control bytes escaped, for a message.
std::string printable(std::string_view text);

/// How many letters must be added, dropped or replaced.
size_t editDistance(std::string_view from, std::string_view to);

/// The candidate that takes the fewest edits to reach from `word`, or that it abbreviates or spells
/// out. Empty if none is close.
std::string_view nearestWord(std::string_view word, std::span<const std::string_view> candidates);

} // namespace mlxcel
