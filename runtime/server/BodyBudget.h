#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace mlxcel::server {

/// Bounds the bytes of all the bodies that are being read and parsed. As JSON values, a body may
/// take 35 times its size.
class BodyBudget {
public:
  /// Gives its bytes back when it goes.
  class Share {
  public:
    Share(BodyBudget &budget, size_t bytes) : budget(budget), bytes(bytes) {}
    Share(const Share &) = delete;
    ~Share() { shrinkTo(0); }

    void shrinkTo(size_t kept);

  private:
    BodyBudget &budget;
    size_t bytes;
  };

  explicit BodyBudget(size_t bytes) : left(bytes) {}

  /// Null if there is no room in that time.
  std::shared_ptr<Share> take(size_t bytes, std::chrono::milliseconds patience);

private:
  std::mutex mutex;
  std::condition_variable freed;
  size_t left;
};

} // namespace mlxcel::server
