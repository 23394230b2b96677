#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace mlxcel {

/// Reports work on some bytes to standard error: a bar on a terminal, one plain line elsewhere.
class Progress {
public:
  Progress(std::string_view label, uint64_t total);
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

  void update(uint64_t done);

private:
  using Clock = std::chrono::steady_clock;

  uint64_t total;
  bool terminal;
  Clock::time_point drawn = Clock::now();
  uint64_t doneWhenDrawn = UINT64_MAX;
  double rate = 0;
};

} // namespace mlxcel
