#include "runtime/ranks/Meeting.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <ifaddrs.h>
#include <netdb.h>

#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <set>
#include <thread>

namespace mlxcel::ranks {
namespace {

using Clock = std::chrono::steady_clock;
using Code = std::array<unsigned char, 32>;

/// Another machine may first have to download the model, and a person may be typing its command.
constexpr std::chrono::minutes Patience(10);
constexpr int GreetingSeconds = 2;

/// What a rank says of itself, to which rank 0 answers with a proof of its own.
struct Greeting {
  Code challenge;
  int32_t rank, ranks;
  Code proof;
};

auto bytesOf(auto &plain) { return std::as_writable_bytes(std::span(&plain, 1)); }

Code newChallenge() {
  Code code{};
  if (RAND_bytes(code.data(), int(code.size())) != 1)
    fail("the system gives no random numbers");
  return code;
}

/// Naming the speaker keeps either side's proof from passing for the other's.
Code proofOf(const Meeting &meeting, int speaker, int ranks, const Code &challenge) {
  std::string text = fmt::format("mlxcel rank {} of {} ", speaker, ranks);
  text.append(challenge.begin(), challenge.end());
  Code proof{};
  HMAC(EVP_sha256(), meeting.key.data(), int(meeting.key.size()),
       reinterpret_cast<const unsigned char *>(text.data()), text.size(), proof.data(), nullptr);
  return proof;
}

bool isSame(const Code &a, const Code &b) {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::shared_ptr<addrinfo> resolve(const std::string &address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (colon == address.npos || host.empty() || colon + 1 == address.size())
    fail("rank 0's address must be HOST:PORT, found '{}'", printable(address));
  if (const int status = getaddrinfo(host.c_str(), &address[colon + 1], &hints, &found))
    fail("rank 0's address '{}': {}", printable(address), gai_strerror(status));
  return {found, freeaddrinfo};
}

std::string hostOf(const sockaddr *address) {
  char host[NI_MAXHOST] = {};
  if (address)
    getnameinfo(address, sizeof(sockaddr_storage), host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return host;
}

Socket socketFor(const addrinfo &address) {
  return Socket(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

Socket listenAt(const std::string &name) {
  const std::shared_ptr<addrinfo> address = resolve(name);
  Socket listener = socketFor(*address);
  const int on = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener.get(), address->ai_addr, address->ai_addrlen) ||
      listen(listener.get(), SOMAXCONN))
    fail("rank 0 cannot listen at {}: {}", printable(name), std::strerror(errno));
  // Debian and Ubuntu give a machine's own name a loopback address.
  const std::string host = hostOf(address->ai_addr);
  note("waiting at {} for the other ranks{}", name,
       host.starts_with("127.") || host == "::1"
           ? fmt::format("; no other machine can reach {}", host)
           : "");
  return listener;
}

/// Nothing unless it knows the key.
std::optional<Greeting> hear(const Meeting &meeting, const Socket &comer) {
  comer.setTimeout(GreetingSeconds);
  Code challenge = newChallenge();
  Greeting greeting{};
  if (!comer.sendAll(bytesOf(challenge)) || !comer.receiveAll(bytesOf(greeting)) ||
      !isSame(greeting.proof, proofOf(meeting, greeting.rank, greeting.ranks, challenge)))
    return {};
  return greeting;
}

} // namespace

void awaitRanks(const Meeting &meeting, const std::function<void(Socket, int rank)> &welcome) {
  const Socket listener = listenAt(meeting.address);
  std::set<int> present{0};
  for (const auto deadline = Clock::now() + Patience; std::ssize(present) < meeting.ranks;) {
    if (Clock::now() > deadline)
      fail("only {} of {} ranks came within {} minutes", present.size(), meeting.ranks,
           Patience.count());
    if (!listener.awaitInput(1000))
      continue;
    Socket comer(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const std::optional<Greeting> greeting = hear(meeting, comer);
    if (!greeting) {
      note("note: turned away a connection that does not have MLXCEL_RANK_KEY");
      continue;
    }
    if (greeting->ranks != meeting.ranks)
      fail("rank {} expects {} ranks, and rank 0 expects {}", greeting->rank, greeting->ranks,
           meeting.ranks);
    if (greeting->rank < 0 || greeting->rank >= meeting.ranks ||
        !present.insert(greeting->rank).second)
      fail("two processes claim to be rank {}", greeting->rank);
    Code proof = proofOf(meeting, 0, meeting.ranks, greeting->challenge);
    comer.sendAll(bytesOf(proof));
    welcome(std::move(comer), greeting->rank);
  }
}

Socket joinRank0(const Meeting &meeting, int rank) {
  const std::shared_ptr<addrinfo> address = resolve(meeting.address);
  note("rank {} of {} is joining rank 0 at {}", rank, meeting.ranks, meeting.address);
  Socket link = socketFor(*address);
  int lastCause = 0;
  for (const auto deadline = Clock::now() + Patience;
       connect(link.get(), address->ai_addr, address->ai_addrlen); link = socketFor(*address)) {
    const int cause = errno;
    if (std::exchange(lastCause, cause) != cause)
      note("rank 0 is not there yet: {}", std::strerror(cause));
    if (Clock::now() > deadline)
      fail("cannot reach rank 0 at {}: {}", meeting.address, std::strerror(cause));
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }

  link.setTimeout(5 * GreetingSeconds); // Rank 0 may be hearing others first.
  Code challenge{}, proof{};
  const bool isChallenged = link.receiveAll(bytesOf(challenge));
  Greeting greeting{newChallenge(), rank, meeting.ranks,
                    proofOf(meeting, rank, meeting.ranks, challenge)};
  if (!isChallenged || !link.sendAll(bytesOf(greeting)) || !link.receiveAll(bytesOf(proof)) ||
      !isSame(proof, proofOf(meeting, 0, meeting.ranks, greeting.challenge)))
    fail("{} did not admit rank {}: do both have the same MLXCEL_RANK_KEY and --tensor-parallel?",
         meeting.address, rank);
  return link;
}

std::string interfaceOf(const Socket &socket) {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  ifaddrs *all = nullptr;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr *>(&own), &size) || getifaddrs(&all))
    fail("cannot list the network interfaces: {}", std::strerror(errno));
  const std::shared_ptr<ifaddrs> owner(all, freeifaddrs);
  const std::string host = hostOf(reinterpret_cast<sockaddr *>(&own));
  for (const ifaddrs *each = all; each; each = each->ifa_next)
    if (hostOf(each->ifa_addr) == host)
      return each->ifa_name;
  return "lo"; // It has a whole range of addresses, and lists one.
}

} // namespace mlxcel::ranks
