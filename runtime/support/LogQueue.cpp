#include "runtime/support/LogQueue.h"

#include <fmt/core.h>

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

namespace mlxcel {
namespace {

/// A write that takes longer has met a reader who does not keep up.
constexpr std::chrono::milliseconds PromptWrite{20};
constexpr std::chrono::seconds LastWrite{1};

/// Gives up on a reader who has gone for good.
void writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (pollfd room{descriptor, POLLOUT, 0}; errno == EAGAIN)
      poll(&room, 1, -1);
    else if (errno != EINTR)
      return;
  }
}

} // namespace

struct LogQueue::Shared {
  bool isIdle() const { return waiting.empty() && !isWriting; }

  void writeUntilClosed() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return !waiting.empty() || isClosed; });
      if (waiting.empty())
        return;
      std::string lines = std::exchange(waiting, {});
      if (const size_t count = std::exchange(dropped, 0))
        lines += fmt::format("warning: the log was not read in time; lines dropped: {}\n", count);
      isWriting = true;
      lock.unlock();
      writeAll(descriptor, lines);
      lock.lock();
      isWriting = false;
      changed.notify_all();
    }
  }

  int descriptor = -1;
  size_t capacity = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  size_t dropped = 0; // These came after all of `waiting`.
  bool isWriting = false, isClosed = false;
};

LogQueue::LogQueue(int descriptor, size_t capacity) : shared(std::make_shared<Shared>()) {
  shared->descriptor = descriptor;
  shared->capacity = capacity;
  // Never joined, since it may be in a write that never ends.
  std::thread([state = shared] { state->writeUntilClosed(); }).detach();
}

LogQueue::~LogQueue() {
  std::unique_lock lock(shared->mutex);
  shared->isClosed = true;
  shared->changed.notify_all();
  shared->changed.wait_for(lock, LastWrite, [&] { return shared->isIdle(); });
}

void LogQueue::add(std::string_view line) {
  std::unique_lock lock(shared->mutex);
  if (shared->waiting.size() >= shared->capacity) {
    ++shared->dropped;
    return;
  }
  const bool keepsUp = shared->isIdle();
  shared->waiting.append(line).push_back('\n');
  shared->changed.notify_all();
  if (keepsUp)
    shared->changed.wait_for(lock, PromptWrite, [&] { return shared->isIdle(); });
}

} // namespace mlxcel
