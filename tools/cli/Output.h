// Standard output, which carries results and nothing else.
#pragma once

#include "runtime/support/Json.h"

#include <string_view>

namespace mlxcel {

/// The reader has gone. `main` ends quietly on it.
struct ClosedPipe {};

/// Writes at once. Throws `ClosedPipe`, or an `Error` when the disk is full.
void printText(std::string_view text);
/// On one line. Bytes that are not UTF-8 become U+FFFD.
void printJson(const Json &value);

/// Whether this file descriptor is a terminal, and neither NO_COLOR nor TERM=dumb forbids colour.
bool usesColour(int descriptor);

} // namespace mlxcel
