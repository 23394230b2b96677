#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace mlxcel {

/// Reports work to standard error: a bar on a terminal, one plain line elsewhere.
class Progress {
public:
  /// `total` counts bytes, unless `unit` says what else.
  Progress(std::string_view label, uint64_t total, const char *unit = nullptr);
  /// Only the bar, for work that has been announced.
  Progress(uint64_t total, const char *unit);
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

  void update(uint64_t done);

private:
  using Clock = std::chrono::steady_clock;

  uint64_t total;
  const char *unit;
  bool terminal;
  Clock::time_point drawn = Clock::now();
  uint64_t doneWhenDrawn = UINT64_MAX;
  double rate = 0;
};

/// "40 s", "12 min" or "1 h 5 min".
std::string humanTime(double seconds);

} // namespace mlxcel
