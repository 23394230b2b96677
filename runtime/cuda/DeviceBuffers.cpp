#include "runtime/cuda/DeviceBuffers.h"

#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <utility>

namespace mlxcel::cuda {
namespace {

uint64_t counterBytes(const Plan &plan) {
  uint64_t rows = 0;
  for (const Program &program : plan.programs)
    rows = std::max<uint64_t>(rows, program.mode == Mode::Decode ? program.rows : 0);
  return (kernels::CounterCount + rows * plan.contract.mailboxWordsPerRow) * sizeof(kernels::u32);
}

uint64_t alignedBytes(const Buffer &buffer, Capacity capacity) {
  const uint64_t bytes = buffer.kind == Buffer::Kind::Weight ? deviceWeightBytes(buffer.slice)
                                                             : buffer.totalBytes(capacity);
  return (bytes + 255) / 256 * 256;
}

/// The driver rounds a large allocation up to 2 MiB, so the buffers of a kind share one.
std::map<Buffer::Kind, uint64_t> bytesByKind(const Plan &plan, Capacity capacity) {
  std::map<Buffer::Kind, uint64_t> totals;
  for (const Buffer &buffer : plan.buffers)
    if (!buffer.onHost && !buffer.growsOnDemand())
      totals[buffer.kind] += alignedBytes(buffer, capacity);
  return totals;
}

} // namespace

uint64_t DeviceBuffers::requiredBytes(const Plan &plan, Capacity capacity) {
  uint64_t total = StepTables(plan).mostBytes() + plan.scratchBytes + counterBytes(plan) +
                   sizeof(kernels::RoundBoard);
  for (const Buffer &buffer : plan.buffers)
    if (buffer.growsOnDemand())
      total += GrowingMemory::takenBy(buffer.totalBytes(capacity));
  for (const auto &[kind, bytes] : bytesByKind(plan, capacity))
    total += bytes;
  return total;
}

DeviceBuffers::DeviceBuffers(const Plan &plan, Capacity capacity,
                             const std::function<std::byte *(int buffer)> &onHost, CUstream stream)
    : plan(plan), capacity(capacity), stepMemory(StepTables(plan).mostBytes()),
      scratchMemory(plan.scratchBytes), counterMemory(counterBytes(plan)) {
  std::map<Buffer::Kind, std::byte *> next;
  for (const auto &[kind, bytes] : bytesByKind(plan, capacity))
    next[kind] = allocations.emplace_back(bytes).data();
  for (const Buffer &buffer : plan.buffers) {
    std::byte *&free = next[buffer.kind];
    if (buffer.onHost)
      addresses.push_back(onHost(int(addresses.size())));
    else if (buffer.growsOnDemand())
      addresses.push_back(growing.try_emplace(int(addresses.size()), buffer.totalBytes(capacity))
                              .first->second.data());
    else
      addresses.push_back(std::exchange(free, free + alignedBytes(buffer, capacity)));
  }
  driver().cuMemsetD8Async(deviceAddress(counters()), 0, counterBytes(plan), stream);
}

std::byte *DeviceBuffers::checkedAddress(BufferRange range, uint64_t bytes) const {
  const Buffer &buffer = plan.buffers.at(range.buffer);
  const uint64_t size =
      std::min(buffer.totalBytes(capacity),
               buffer.growsOnDemand() ? growing.at(range.buffer).committed() : UINT64_MAX);
  if (range.offset > size || bytes > size - range.offset)
    fail("{} has {} bytes, so no {} at {}", buffer.name, size, bytes, range.offset);
  return addresses[range.buffer] + range.offset;
}

} // namespace mlxcel::cuda
