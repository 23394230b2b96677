#pragma once

#include <span>
#include <utility>

namespace mlxcel::ranks {

class Socket {
public:
  explicit Socket(int descriptor = -1) : descriptor(descriptor) {}
  Socket(Socket &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  Socket &operator=(Socket &&other) noexcept;
  ~Socket();

  int get() const { return descriptor; }
  explicit operator bool() const { return descriptor >= 0; }

  // Each is false if the connection ends or times out first.
  bool sendAll(std::span<const std::byte> bytes) const;
  bool receiveAll(std::span<std::byte> bytes) const;

  /// Whether something has come, or the connection has ended, within that time.
  bool awaitInput(int milliseconds) const;
  /// For the two above, each time that they make no progress.
  void setTimeout(int seconds) const;

private:
  int descriptor;
};

} // namespace mlxcel::ranks
