#pragma once

#include "runtime/engine/Request.h"

#include <chrono>
#include <memory>
#include <variant>

namespace mlxcel::server {

/// Carries the events of one HTTP request from the scheduler's thread to the connection's, so that
/// a slow client delays nobody else. Destroying it cancels whatever has not finished.
class Inbox {
public:
  struct Event {
    size_t choice;
    std::variant<std::vector<engine::TokenLogprobs>, engine::TokenEvent, engine::Completion>
        content;
  };

  /// Waking for each token costs the decoding threads a core's attention, so only a stream does.
  explicit Inbox(bool wakesForTokens);
  ~Inbox();
  Inbox(const Inbox &) = delete;
  Inbox &operator=(const Inbox &) = delete;

  /// `onFinish` runs on the scheduler's thread, even if the inbox has gone by then.
  engine::Listener listener(size_t choice,
                            std::function<void(const engine::Completion &)> onFinish);

  /// In order; none if `timeout` passes first.
  std::vector<Event> receive(std::chrono::milliseconds timeout);

private:
  struct Shared;
  std::shared_ptr<Shared> shared;
  bool wakesForTokens;
};

} // namespace mlxcel::server
