#include "runtime/cuda/DeviceBuffers.h"

#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <utility>

namespace mlxcel::cuda {
namespace {

constexpr uint64_t CounterBytes =
    (kernels::CounterCount + kernels::MailboxWords) * sizeof(kernels::u32);

uint64_t alignedBytes(const Buffer &buffer, Capacity capacity) {
  const uint64_t bytes = buffer.kind == Buffer::Kind::Weight ? deviceWeightBytes(buffer.slice)
                                                             : buffer.totalBytes(capacity);
  return (bytes + 255) / 256 * 256;
}

uint64_t rowTableBytes(const Plan &plan) {
  int rows = kernels::MaxDecodeRows;
  for (const Program &program : plan.programs)
    rows = std::max(rows, program.rows);
  return rows * sizeof(Row);
}

/// The driver rounds a large allocation up to 2 MiB, so the buffers of a kind share one.
std::map<Buffer::Kind, uint64_t> bytesByKind(const Plan &plan, Capacity capacity) {
  std::map<Buffer::Kind, uint64_t> totals;
  for (const Buffer &buffer : plan.buffers)
    if (!buffer.onHost)
      totals[buffer.kind] += alignedBytes(buffer, capacity);
  return totals;
}

} // namespace

uint64_t DeviceBuffers::requiredBytes(const Plan &plan, Capacity capacity) {
  uint64_t total = rowTableBytes(plan) + plan.scratchBytes + CounterBytes;
  for (const auto &[kind, bytes] : bytesByKind(plan, capacity))
    total += bytes;
  return total;
}

DeviceBuffers::DeviceBuffers(const Plan &plan, Capacity capacity, std::byte *hostArena,
                             CUstream stream)
    : plan(plan), capacity(capacity), rowTable(rowTableBytes(plan)),
      scratchMemory(plan.scratchBytes), counterMemory(CounterBytes) {
  std::map<Buffer::Kind, std::byte *> next;
  for (const auto &[kind, bytes] : bytesByKind(plan, capacity))
    next[kind] = allocations.emplace_back(bytes).data();
  for (const Buffer &buffer : plan.buffers) {
    std::byte *&free = next[buffer.kind];
    if (buffer.onHost)
      addresses.push_back(buffer.kind == Buffer::Kind::Arena ? hostArena : nullptr);
    else
      addresses.push_back(std::exchange(free, free + alignedBytes(buffer, capacity)));
  }
  driver().cuMemsetD8Async(deviceAddress(counters()), 0, CounterBytes, stream);
}

std::byte *DeviceBuffers::checkedAddress(BufferRange range, uint64_t bytes) const {
  const Buffer &buffer = plan.buffers.at(range.buffer);
  const uint64_t size = buffer.totalBytes(capacity);
  if (range.offset > size || bytes > size - range.offset)
    fail("{} has {} bytes, so no {} at {}", buffer.name, size, bytes, range.offset);
  return addresses[range.buffer] + range.offset;
}

} // namespace mlxcel::cuda
