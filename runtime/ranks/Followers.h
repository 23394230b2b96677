// Rank 0's links to the other ranks.
#pragma once

#include "runtime/ranks/Link.h"
#include "runtime/ranks/Orders.h"

#include <list>

namespace mlxcel::ranks {

class Followers {
public:
  Link &add(Socket socket, int rank) { return links.emplace_back(std::move(socket), rank); }

  /// Give an order before carrying it out: its collectives wait for the others.
  void tell(Order order, const auto &...arguments) {
    const std::string message = Message::of(order, arguments...);
    for (Link &link : links)
      link.send(message);
  }

  /// Waits for each one's answer, and gives the least of those and of rank 0's own.
  template <typename Answer = bool>
  Answer least(Answer own = {}) {
    for (Link &link : links)
      own = std::min(own, Message(link.receive().value_or("")).take<Answer>());
    return own;
  }

  /// Gives what `wait` gives. If that takes a minute, some GPU has stalled, and the run ends.
  auto watching(const auto &wait) {
    const auto end = [](std::atomic<Link::Clock::time_point> *deadline) {
      *deadline = Link::Clock::time_point::max();
    };
    const std::unique_ptr<std::atomic<Link::Clock::time_point>, decltype(end)> watch(
        &links.front().deadline);
    *watch = Link::Clock::now() + std::chrono::minutes(1);
    return wait();
  }

private:
  std::list<Link> links;
};

/// Has the others do all that `own` does. Both references must outlive it.
std::unique_ptr<Executor> leadExecutor(std::unique_ptr<Executor> own, const Plan &plan,
                                       Followers &followers);

} // namespace mlxcel::ranks
