#pragma once

#include <utility> // Boost 1.74 uses std::exchange without it.

#include <boost/asio/ip/tcp.hpp>

#include <atomic>
#include <chrono>
#include <functional>

namespace mlxcel::server {

/// A flag that wakes whoever waits for it beside a socket.
class Signal {
public:
  Signal();
  ~Signal();
  Signal(const Signal &) = delete;
  Signal &operator=(const Signal &) = delete;

  void set();
  bool isSet() const { return flag; }
  int descriptor() const { return event; }

private:
  std::atomic<bool> flag = false;
  int event;
};

/// Beast's synchronous calls have no timeouts, so this stream gives them one.
class TimedStream {
public:
  using Clock = std::chrono::steady_clock;
  using ErrorCode = boost::system::error_code;

  explicit TimedStream(boost::asio::ip::tcp::socket connected);

  /// The calls from now on fail after `time`, or once `signal` is set. Each write that gets
  /// somewhere starts the time again.
  void allow(Clock::duration time, const Signal &signal);

  template <typename Buffers>
  size_t read_some(const Buffers &buffers, ErrorCode &error) {
    return retry(false, error, [&] { return socket.read_some(buffers, error); });
  }
  template <typename Buffers>
  size_t write_some(const Buffers &buffers, ErrorCode &error) {
    if (std::exchange(hasSentAhead, false))
      return error = {}, 1;
    return retry(true, error, [&] { return socket.write_some(buffers, error); });
  }
  // Beast asks for the throwing forms too, and calls neither.
  template <typename Buffers>
  size_t read_some(const Buffers &);
  template <typename Buffers>
  size_t write_some(const Buffers &);

  /// A client that has only finished sending looks like one that has left, until it is written to.
  /// So if no response has begun, the "H" that starts every one is sent ahead.
  bool isClosed(bool hasResponded);
  /// Closing with input unread would reset the connection, and the client would lose the answer.
  void discardInput();
  /// From any thread. Reads then find the end of the input.
  void stopReading();

private:
  size_t retry(bool writes, ErrorCode &error, const std::function<size_t()> &attempt);

  boost::asio::ip::tcp::socket socket;
  int descriptor;
  Clock::duration allowance{};
  Clock::time_point deadline;
  const Signal *givesUp = nullptr;
  bool hasSentAhead = false;
};

} // namespace mlxcel::server
