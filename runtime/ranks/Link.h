// Carries messages between rank 0 and another rank, and watches that the other side lives.
//
// A GPU that waits in a collective for a rank that has gone waits for ever, and so would whoever
// waits for the GPU. So once the other side is lost every call here fails, and if that has not
// brought the link's end within two seconds, the link prints why and ends the process.
#pragma once

#include "runtime/ranks/Socket.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <optional>
#include <string>
#include <thread>

namespace mlxcel::ranks {

class Link {
public:
  using Clock = std::chrono::steady_clock;

  Link(Socket socket, int otherRank);
  /// Takes its leave or, while an exception unwinds, says that this side has failed.
  ~Link();

  int otherRank() const { return rank; }
  void send(std::string_view message);
  /// Nothing once the other side has taken its leave.
  std::optional<std::string> receive();
  /// The other side fails with these words.
  void reportFailure(std::string_view reason);

  /// The other side counts as lost once this has passed, though it still answers.
  std::atomic<Clock::time_point> deadline = Clock::time_point::max();

private:
  enum class Kind : uint64_t { Message, Beat, Failure, Leave };

  bool write(Kind kind, std::string_view text);
  /// Gives why the other side is lost, or nothing if the link has simply ended.
  std::string listen();
  void watch();

  const Socket socket;
  const int rank;
  const int exceptionsAtStart = std::uncaught_exceptions();
  std::mutex writing, mutex;
  std::condition_variable changed;
  std::deque<std::string> received;
  std::string failure;
  bool hasEnded = false;
  std::atomic<bool> closing = false;
  std::thread watcher;
};

} // namespace mlxcel::ranks
