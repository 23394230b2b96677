#pragma once

#include "runtime/ranks/Socket.h"

#include <sys/types.h>

namespace mlxcel::ranks {

/// Another rank on this machine: an `mlxcel-run --follow`, which nothing but its parent can reach.
class ChildRank {
public:
  /// Its end of the connection is its standard input. `toChild` gets ours.
  explicit ChildRank(Socket &toChild);
  ChildRank(const ChildRank &) = delete;
  ChildRank &operator=(const ChildRank &) = delete;
  /// Ends it, and waits until its GPU is free.
  ~ChildRank();

private:
  pid_t process = 0;
};

} // namespace mlxcel::ranks
