// How ranks that were started apart find each other. Rank 0 listens at one address, until all have
// come. Each side proves that it knows the key, which never travels.
#pragma once

#include "runtime/ranks/Socket.h"

#include <functional>
#include <string>

namespace mlxcel::ranks {

struct Meeting {
  std::string address; // HOST:PORT, or [IPV6]:PORT.
  std::string key;
  int ranks = 1;
};

/// Calls `welcome` for each of the other ranks as it comes.
void awaitRanks(const Meeting &meeting, const std::function<void(Socket, int rank)> &welcome);
Socket joinRank0(const Meeting &meeting, int rank);

/// The network interface that a connection runs over: "eth0".
std::string interfaceOf(const Socket &socket);

} // namespace mlxcel::ranks
