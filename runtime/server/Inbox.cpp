#include "runtime/server/Inbox.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace mlxcel::server {

struct Inbox::Shared {
  void post(Event event, bool wakes) {
    {
      std::lock_guard lock(mutex);
      events.push_back(std::move(event));
      isUrgent |= wakes;
    }
    if (wakes)
      arrived.notify_one();
  }

  std::atomic<bool> isAbandoned = false;
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<Event> events;
  bool isUrgent = false;
};

Inbox::Inbox(bool wakesForTokens)
    : shared(std::make_shared<Shared>()), wakesForTokens(wakesForTokens) {}

Inbox::~Inbox() { shared->isAbandoned = true; }

engine::Listener Inbox::listener(size_t choice,
                                 std::function<void(const engine::Completion &)> onFinish) {
  auto post = [to = shared, choice, wakes = wakesForTokens](const auto &content) {
    to->post({choice, content}, wakes);
  };
  return {.isCancelled = [to = shared] { return to->isAbandoned.load(); },
          .onPromptScored = post,
          .onToken = post,
          .onFinish =
              [to = shared, choice, onFinish = std::move(onFinish)](const engine::Completion &end) {
                onFinish(end);
                to->post({choice, end}, true);
              }};
}

std::vector<Inbox::Event> Inbox::receive(std::chrono::milliseconds timeout) {
  std::unique_lock lock(shared->mutex);
  shared->arrived.wait_for(lock, timeout, [&] { return shared->isUrgent; });
  shared->isUrgent = false;
  return std::exchange(shared->events, {});
}

} // namespace mlxcel::server
