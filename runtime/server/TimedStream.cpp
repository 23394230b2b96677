#include "runtime/server/TimedStream.h"

#include "runtime/support/Error.h"

#include <poll.h>
#include <sys/eventfd.h>

namespace mlxcel::server {

namespace asio = boost::asio;

Signal::Signal() : event(eventfd(0, EFD_CLOEXEC)) {
  if (event < 0)
    fail("cannot make an event: {}", std::strerror(errno));
}

Signal::~Signal() { close(event); }

void Signal::set() {
  flag = true;
  eventfd_write(event, 1);
}

TimedStream::TimedStream(asio::ip::tcp::socket connected)
    : socket(std::move(connected)), descriptor(socket.native_handle()) {
  socket.non_blocking(true);
  socket.set_option(asio::ip::tcp::no_delay(true));
}

void TimedStream::allow(Clock::duration time, const Signal &signal) {
  allowance = time;
  deadline = Clock::now() + time;
  givesUp = &signal;
}

bool TimedStream::isClosed(bool hasResponded) {
  pollfd entry{descriptor, POLLRDHUP, 0};
  if (poll(&entry, 1, 0) > 0 && !hasResponded && !hasSentAhead)
    hasSentAhead = send(descriptor, "H", 1, MSG_NOSIGNAL) == 1;
  return entry.revents & (POLLHUP | POLLERR);
}

void TimedStream::discardInput() {
  ErrorCode error;
  shutdown(descriptor, SHUT_WR);
  for (char sink[1 << 14]; !error;)
    read_some(asio::buffer(sink), error);
}

void TimedStream::stopReading() { shutdown(descriptor, SHUT_RD); }

size_t TimedStream::retry(bool writes, ErrorCode &error, const std::function<size_t()> &attempt) {
  // The kernel reports room to write only once a third of its buffer is free, which a slow reader
  // may take minutes for.
  constexpr std::chrono::milliseconds WriteRetry{1000};
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    if (const size_t size = attempt(); error != asio::error::would_block) {
      deadline = writes ? now + allowance : deadline;
      return size;
    }
    if (givesUp->isSet())
      break;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    pollfd entries[] = {{descriptor, short(writes ? POLLOUT : POLLIN), 0},
                        {givesUp->descriptor(), POLLIN, 0}};
    poll(entries, 2, int((writes ? std::min(left, WriteRetry) : left).count()));
  }
  error = asio::error::timed_out;
  return 0;
}

} // namespace mlxcel::server
