// Files that the compiler writes for people to read and edit. Each ends in a comment with a digest
// of the rest, by which the next dump knows whether somebody has changed it.
#pragma once

#include "runtime/support/File.h"

namespace mlxcel {

/// Replaces an earlier dump, but no other file. Beside one of those it writes NAME.new.EXTENSION,
/// and says so. `text` must be in a language with `//` comments.
void publishDump(const Path &file, std::string_view text);

} // namespace mlxcel
