#include "runtime/support/Log.h"

#include <cstdio>

namespace mlxcel {

void logLine(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

std::string humanBytes(uint64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (value >= 1e9)
    return fmt::format("{:.2f} GB", value / 1e9);
  if (value >= 1e6)
    return fmt::format("{:.1f} MB", value / 1e6);
  if (value >= 1e3)
    return fmt::format("{:.1f} kB", value / 1e3);
  return fmt::format("{} B", bytes);
}

} // namespace mlxcel
