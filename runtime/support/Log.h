#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace mlxcel {

/// Writes one whole line to standard error, with control characters spelt out. Safe from any
/// thread.
void logLine(std::string_view line);

template <typename... Args>
void note(fmt::format_string<Args...> format, Args &&...args) {
  logLine(fmt::format(format, std::forward<Args>(args)...));
}

/// "1.50 GB", in powers of 1000.
std::string humanBytes(uint64_t bytes);

} // namespace mlxcel
