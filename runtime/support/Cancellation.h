// Lets one thread end another's long waits: a download, a quantisation or a compile.
#pragma once

#include <stdexcept>
#include <stop_token>

namespace mlxcel {

/// Not an `Error`, so that nothing takes it for a reason to try another way.
class Cancelled : public std::runtime_error {
public:
  Cancelled() : std::runtime_error("cancelled") {}
};

/// A thread that can be cancelled puts its token here.
inline thread_local std::stop_token threadCancellation;

inline void throwIfCancelled() {
  if (threadCancellation.stop_requested())
    throw Cancelled();
}

} // namespace mlxcel
