#include "tests/reference/OwnPages.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace mlxcel::reference {

Capacity withOwnPages(Capacity capacity) {
  capacity.pages = capacity.slots * kernels::blocksOf(capacity.context);
  return capacity;
}

std::unique_ptr<Executor> loadWithOwnPages(Device &device, const Plan &plan,
                                           std::span<const Checkpoint *const> checkpoints,
                                           Capacity capacity) {
  capacity = withOwnPages(capacity);
  std::unique_ptr<Executor> executor = device.load(plan, checkpoints, capacity);
  for (int index = 0; index < std::ssize(plan.buffers); ++index)
    if (const Buffer &buffer = plan.buffers[index];
        buffer.isPaged() && !executor->commit(index, buffer.totalBytes(capacity)))
      fail("there is no memory for {}", buffer.name);

  std::vector<int> table(capacity.pages);
  std::iota(table.begin(), table.end(), 0);
  std::ranges::shuffle(table, std::mt19937(1));
  executor->write({plan.findBuffer(Buffer::Role::PageTable)}, std::as_bytes(std::span(table)));
  return executor;
}

} // namespace mlxcel::reference
