#include "runtime/engine/StateMemory.h"

namespace mlxcel {

StateMemory::StateMemory(const Plan &plan, Executor &executor, int context)
    : plan(plan), executor(executor), context(context) {
  for (int index = 0; index < int(plan.buffers.size()); ++index) {
    const Buffer &buffer = plan.buffers[index];
    // The sampler's settings belong to a request, not to a prefix.
    if (buffer.kind == Buffer::Kind::State && buffer.name != SamplerSettingsBuffer)
      (buffer.bytesPerBlock ? positional : momentary).push_back(index);
  }
}

BufferRange StateMemory::slotOf(int buffer, int slot) const {
  return {buffer, plan.buffers[buffer].slotBytes(context) * slot};
}

uint64_t StateMemory::momentaryBytes() const {
  uint64_t bytes = 0;
  for (const int buffer : momentary)
    bytes += plan.buffers[buffer].bytes;
  return bytes;
}

Bytes StateMemory::readMomentary(int slot) {
  Bytes bytes(momentaryBytes());
  std::span rest(bytes);
  for (const int buffer : momentary) {
    executor.read(slotOf(buffer, slot), rest.first(plan.buffers[buffer].bytes));
    rest = rest.subspan(plan.buffers[buffer].bytes);
  }
  return bytes;
}

void StateMemory::writeMomentary(int slot, const Bytes &bytes) {
  std::span rest(bytes);
  for (const int buffer : momentary) {
    executor.write(slotOf(buffer, slot), rest.first(plan.buffers[buffer].bytes));
    rest = rest.subspan(plan.buffers[buffer].bytes);
  }
}

uint64_t StateMemory::positionalBytes(int length) const {
  uint64_t bytes = 0;
  for (const int buffer : positional)
    bytes += plan.buffers[buffer].slotBytes(length);
  return bytes;
}

std::vector<Bytes> StateMemory::readPositional(int slot, int length) {
  std::vector<Bytes> buffers;
  for (const int buffer : positional)
    executor.read(slotOf(buffer, slot),
                  buffers.emplace_back(plan.buffers[buffer].slotBytes(length)));
  return buffers;
}

void StateMemory::writePositional(int slot, const std::vector<Bytes> &buffers, int length) {
  for (size_t index = 0; index < positional.size(); ++index) {
    const int buffer = positional[index];
    executor.write(slotOf(buffer, slot),
                   std::span(buffers[index]).first(plan.buffers[buffer].slotBytes(length)));
  }
}

void StateMemory::copyPositional(int to, int from, int length) {
  for (const int buffer : positional)
    executor.copy(slotOf(buffer, to), slotOf(buffer, from), plan.buffers[buffer].slotBytes(length));
}

} // namespace mlxcel
