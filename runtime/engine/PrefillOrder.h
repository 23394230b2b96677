// Which prompt gets the next piece. This is fair queueing: prompts share the tokens equally, on a
// clock that counts the tokens which each has had. So a short prompt passes a long one, and no
// stream of short ones holds the long one up for ever.
#pragma once

#include <cstdint>
#include <vector>

namespace mlxcel::engine {

class PrefillOrder {
public:
  explicit PrefillOrder(int slots) : served(slots) {}

  /// A prompt gains nothing from the time before it started, or while it was suspended.
  void join(int slot) { served[slot] = clock; }
  /// When its next piece, of this many rows, is due. The earliest goes first.
  int64_t due(int slot, int rows) const { return served[slot] + rows; }
  void serve(int slot, int rows) { clock = served[slot] = due(slot, rows); }

private:
  std::vector<int64_t> served;
  int64_t clock = 0;
};

} // namespace mlxcel::engine
