#include "runtime/state/Places.h"

#include <algorithm>

namespace mlxcel::state {

Places::Places(Device &device, Executor &executor, std::vector<Part> parts, int most)
    : device(device), executor(executor), layout(std::move(parts)), limit(most) {
  for (const Part &part : layout)
    bytes += part.bytes;
}

std::vector<BufferSpan> Places::spansOf(int place) const {
  std::vector<BufferSpan> spans;
  spans.reserve(layout.size());
  for (const auto [buffer, size] : layout)
    spans.push_back({{buffer, size * place}, size});
  return spans;
}

std::optional<int> Places::take() {
  if (unused.empty())
    return std::nullopt;
  return unused.extract(unused.begin()).value();
}

bool Places::grow(int count) {
  // Other programs may have taken memory since the limit was set, so less may have to do. Host
  // memory is granted even when there is none, so it is asked about first.
  const bool asksFirst = device.target().usesHostMemory();
  for (count = std::min(count, limit - backed); count > 0; count /= 2) {
    const auto commit = [&](const Part &part) {
      return executor.commit(part.buffer, part.bytes * (backed + count));
    };
    if ((asksFirst && bytes * count > device.availableBytes()) ||
        !std::ranges::all_of(layout, commit))
      continue;
    for (; count > 0; --count)
      unused.insert(backed++);
    return true;
  }
  return false;
}

} // namespace mlxcel::state
