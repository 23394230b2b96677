#include "runtime/ranks/Socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace mlxcel::ranks {

static bool moveAll(auto bytes, const auto &move) {
  while (!bytes.empty()) {
    const ssize_t count = move(bytes.data(), bytes.size());
    if (count > 0)
      bytes = bytes.subspan(count);
    else if (count == 0 || errno != EINTR)
      return false;
  }
  return true;
}

Socket &Socket::operator=(Socket &&other) noexcept {
  std::swap(descriptor, other.descriptor);
  return *this;
}

Socket::~Socket() {
  if (descriptor >= 0)
    close(descriptor);
}

bool Socket::sendAll(std::span<const std::byte> bytes) const {
  return moveAll(bytes, [&](const void *data, size_t size) {
    return send(descriptor, data, size, MSG_NOSIGNAL);
  });
}

bool Socket::receiveAll(std::span<std::byte> bytes) const {
  return moveAll(bytes, [&](void *data, size_t size) { return recv(descriptor, data, size, 0); });
}

bool Socket::awaitInput(int milliseconds) const {
  pollfd wanted{descriptor, POLLIN};
  return poll(&wanted, 1, milliseconds) > 0;
}

void Socket::setTimeout(int seconds) const {
  const timeval timeout{seconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(descriptor, SOL_SOCKET, option, &timeout, sizeof timeout);
}

} // namespace mlxcel::ranks
