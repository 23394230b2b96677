#pragma once

#include <span>
#include <string>

namespace mlxcel {

/// For a command line that failed: a line for each of llama.cpp's flags in it, which says what to
/// use here. Each line starts with its line end.
std::string adviceOnForeignFlags(std::span<const std::string> arguments);

} // namespace mlxcel
