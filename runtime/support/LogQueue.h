// A log whose reader may stop reading: a full pipe, or a terminal after Ctrl-S.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace mlxcel {

/// Writes lines to a file descriptor on a thread of its own. Past `capacity` waiting bytes it drops
/// lines, and says how many in their place once the reader is back.
class LogQueue {
public:
  LogQueue(int descriptor, size_t capacity);
  /// Gives the reader a second to take what waits.
  ~LogQueue();
  LogQueue(const LogQueue &) = delete;
  LogQueue &operator=(const LogQueue &) = delete;

  /// Safe from any thread. While the reader keeps up, the line is written when this returns, so
  /// that it precedes the reply that it tells of, and survives a crash.
  void add(std::string_view line);

private:
  struct Shared;
  std::shared_ptr<Shared> shared;
};

/// From now until the program ends, `logLine` goes through a `LogQueue`.
void neverWaitForLog();

} // namespace mlxcel
