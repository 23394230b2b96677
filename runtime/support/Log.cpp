#include "runtime/support/Log.h"

#include "runtime/support/LogQueue.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace mlxcel {
namespace {

constexpr size_t QueuedLogBytes = 256 << 10;

std::atomic<LogQueue *> logQueue = nullptr;

} // namespace

void neverWaitForLog() {
  static LogQueue queue(STDERR_FILENO, QueuedLogBytes);
  logQueue = &queue;
  std::atexit([] { logQueue = nullptr; }); // Runs before the queue's destructor.
}

void logLine(std::string_view line) {
  if (LogQueue *queue = logQueue)
    return queue->add(line);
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
