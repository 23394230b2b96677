#pragma once

#include "runtime/plan/Executor.h"

#include <optional>
#include <set>

namespace mlxcel::state {

/// Numbered places of one size on a device, whose memory is taken only as they are needed.
class Places {
public:
  /// A place is `bytes` of this buffer, at its number times that.
  struct Part {
    int buffer;
    uint64_t bytes;
  };

  Places(Device &device, Executor &executor, std::vector<Part> parts, int most);

  const std::vector<Part> &parts() const { return layout; }
  std::vector<BufferSpan> spansOf(int place) const;
  uint64_t bytesEach() const { return bytes; }
  int most() const { return limit; }
  /// How many have memory.
  int committed() const { return backed; }

  /// The lowest free one that has memory, so that what is in use stays together.
  std::optional<int> take();
  void give(int place) { unused.insert(place); }
  /// Gives memory to up to `count` more. False if not even one could have it.
  bool grow(int count);

private:
  Device &device;
  Executor &executor;
  std::vector<Part> layout;
  uint64_t bytes = 0;
  int limit, backed = 0;
  std::set<int> unused;
};

} // namespace mlxcel::state
