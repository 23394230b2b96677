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

  struct EndWatch {
    void operator()(Link *link) const { link->deadline = Link::Clock::time_point::max(); }
  };
  using Watch = std::unique_ptr<Link, EndWatch>;

  /// If this lives for a minute, some rank or its GPU has stalled, and the run ends.
  [[nodiscard]] Watch watch() {
    links.front().deadline = Link::Clock::now() + std::chrono::minutes(1);
    return Watch(&links.front());
  }

  /// Gives an order, and watches while rank 0 carries it out.
  [[nodiscard]] Watch start(Order order, const auto &...arguments) {
    tell(order, arguments...);
    return watch();
  }

private:
  std::list<Link> links;
};

/// Has the others do all that `own` does. Both references must outlive it.
std::unique_ptr<Executor> leadExecutor(std::unique_ptr<Executor> own, const Plan &plan,
                                       Followers &followers);

} // namespace mlxcel::ranks
