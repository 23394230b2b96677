#include "runtime/ranks/Link.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

namespace mlxcel::ranks {
namespace {

using namespace std::chrono_literals;

constexpr auto BeatEvery = 500ms, Grace = 2000ms;
constexpr std::chrono::seconds Patience = 5s;
constexpr uint64_t LongestMessage = uint64_t{1} << 32;

} // namespace

Link::Link(Socket connected, int otherRank) : socket(std::move(connected)), rank(otherRank) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  socket.setTimeout(int(Patience.count()));
  watcher = std::thread([this] { watch(); });
}

Link::~Link() {
  {
    const std::lock_guard lock(mutex);
    closing = true;
    changed.notify_all();
  }
  if (std::uncaught_exceptions() > exceptionsAtStart)
    reportFailure("it has ended with an error");
  else
    write(Kind::Leave, "");
  shutdown(socket.get(), SHUT_RDWR);
  watcher.join();
}

bool Link::write(Kind kind, std::string_view text) {
  const std::array header{uint64_t(kind), uint64_t(text.size())};
  std::string frame(reinterpret_cast<const char *>(&header), sizeof header);
  frame += text;
  std::unique_lock lock(writing, std::defer_lock);
  if (kind != Kind::Beat)
    lock.lock();
  else if (!lock.try_lock())
    return true; // What is being sent will do as well.
  return socket.sendAll(std::as_bytes(std::span(frame)));
}

void Link::reportFailure(std::string_view reason) { write(Kind::Failure, reason); }

void Link::send(std::string_view message) {
  const bool isSent = write(Kind::Message, message);
  std::unique_lock lock(mutex);
  if (!isSent) // The watcher is about to learn why.
    changed.wait_for(lock, Patience, [&] { return hasEnded; });
  if (hasEnded || !isSent)
    fail("{}", failure.empty() ? fmt::format("rank {} has gone", rank) : failure);
}

std::optional<std::string> Link::receive() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return hasEnded || !received.empty(); });
  if (!failure.empty())
    throw Error(failure);
  if (received.empty())
    return {};
  std::string message = std::move(received.front());
  received.pop_front();
  return message;
}

std::string Link::listen() {
  for (Clock::time_point heard = Clock::now(), told; !closing;) {
    if (Clock::now() - told >= BeatEvery) {
      write(Kind::Beat, "");
      told = Clock::now();
    }
    if (Clock::now() > deadline.load())
      return "a rank or its GPU has stalled: the others have waited for a minute";
    if (!socket.awaitInput(int(BeatEvery.count()))) {
      if (Clock::now() - heard > Patience)
        return fmt::format("rank {} has not answered for {} s", rank, Patience.count());
      continue;
    }
    std::array<uint64_t, 2> header{};
    std::string text;
    if (!socket.receiveAll(std::as_writable_bytes(std::span(header))) || header[1] > LongestMessage)
      return fmt::format("rank {} has gone", rank);
    text.resize(header[1]);
    if (!socket.receiveAll(std::as_writable_bytes(std::span(text))))
      return fmt::format("rank {} has gone", rank);
    heard = Clock::now();

    if (Kind(header[0]) == Kind::Leave)
      break;
    if (Kind(header[0]) == Kind::Failure)
      return fmt::format("rank {}: {}", rank, text);
    if (Kind(header[0]) == Kind::Message) {
      const std::lock_guard lock(mutex);
      received.push_back(std::move(text));
      changed.notify_all();
    }
  }
  return "";
}

void Link::watch() {
  const std::string reason = listen();
  std::unique_lock lock(mutex);
  failure = reason;
  hasEnded = true;
  changed.notify_all();
  if (reason.empty() || changed.wait_for(lock, Grace, [&] { return closing.load(); }))
    return;
  note("error: {}", reason);
  std::_Exit(1);
}

} // namespace mlxcel::ranks
