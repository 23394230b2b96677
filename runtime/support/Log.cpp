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

/// A message may quote a downloaded file, which must not be able to command the terminal.
std::string withoutControls(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byteAt = [&](size_t index) {
      return index < text.size() ? uint8_t(text[index]) : 0;
    };
    // UTF-8 has the second set of controls at C2 80 to C2 9F.
    const bool isWide = byteAt(at) == 0xC2 && (byteAt(at + 1) & 0xE0) == 0x80;
    const int byte = byteAt(at += isWide);
    if (isWide || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t'))
      shown += fmt::format("\\x{:02x}", byte);
    else
      shown += text[at];
  }
  return shown;
}

} // namespace

void neverWaitForLog() {
  static LogQueue queue(STDERR_FILENO, QueuedLogBytes);
  logQueue = &queue;
  std::atexit([] { logQueue = nullptr; }); // Runs before the queue's destructor.
}

void logLine(std::string_view line) {
  std::string whole = withoutControls(line);
  if (LogQueue *queue = logQueue)
    return queue->add(whole);
  whole += '\n';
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
