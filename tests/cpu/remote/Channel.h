// Plain values over a socket, between two little-endian 64-bit processes.
#pragma once

#include "runtime/support/Error.h"

#include <sys/socket.h>

#include <cstdint>
#include <iterator>

namespace mlxcel::remote {

enum class Call {
  Describe,
  Load,
  Unload,
  Submit,
  SubmitAdvanced,
  Collect,
  Commit,
  Write,
  Read,
  Copy
};

struct Channel {
  int socket = -1;

  /// Values as they are, and containers after their size.
  template <typename... Values>
  void send(const Values &...values) const {
    (sendOne(values), ...);
  }

  template <typename Value>
  Value receive() const {
    Value value{};
    if constexpr (requires { value.data(); }) {
      value.resize(receive<uint64_t>());
      receiveBytes(value.data(), value.size() * sizeof *value.data());
    } else {
      receiveBytes(&value, sizeof value);
    }
    return value;
  }

private:
  template <typename Value>
  void sendOne(const Value &value) const {
    if constexpr (requires { value.data(); }) {
      sendOne(uint64_t{value.size()});
      check(::send(socket, value.data(), value.size() * sizeof *value.data(), MSG_NOSIGNAL),
            value.size() * sizeof *value.data());
    } else {
      check(::send(socket, &value, sizeof value, MSG_NOSIGNAL), sizeof value);
    }
  }

  void receiveBytes(void *bytes, size_t count) const {
    if (count > 0)
      check(recv(socket, bytes, count, MSG_WAITALL), count);
  }

  static void check(ssize_t moved, size_t wanted) {
    if (moved != ssize_t(wanted))
      fail("the other side of the device's socket is gone");
  }
};

} // namespace mlxcel::remote
