// Files that the compiler writes for people to read and edit. Each ends in a comment with a digest
// of the rest, by which the next dump knows whether somebody has changed it.
#pragma once

#include "runtime/support/File.h"

namespace mlxcel {

/// Replaces an untouched dump, and writes NAME.new.EXTENSION beside an edited one. A file with no
/// digest, as from 0.1.0, first becomes NAME.old.EXTENSION. `text`'s language must have `//`
/// comments.
void publishDump(const Path &file, std::string_view text);

} // namespace mlxcel
