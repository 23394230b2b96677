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
  using Share = std::shared_ptr<void>;

  explicit BodyBudget(size_t bytes) : left(bytes) {}

  /// Null if there is no room in that time.
  Share take(size_t bytes, std::chrono::milliseconds patience);

private:
  std::mutex mutex;
  std::condition_variable freed;
  size_t left;
};

} // namespace mlxcel::server
