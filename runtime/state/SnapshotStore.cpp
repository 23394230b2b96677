#include "runtime/state/SnapshotStore.h"

#include <utility>

namespace mlxcel::state {
namespace {

Places placesFor(Device &device, Executor &executor, const Plan &plan, Capacity capacity) {
  const uint64_t bytes = plan.snapshotBytes(capacity.context);
  return {device,
          executor,
          {{plan.findBuffer(Buffer::Kind::Snapshots), bytes}},
          bytes ? int(capacity.snapshotBytes / bytes) : 0};
}

} // namespace

Snapshot::~Snapshot() {
  store.hostUsed -= saved.bytes.size();
  if (place < 0)
    return;
  store.onDevice.remove(this);
  store.places.give(place);
}

SnapshotStore::SnapshotStore(Device &device, Executor &executor, const Plan &plan,
                             Capacity capacity, uint64_t hostBytes)
    : executor(executor), plan(plan), context(capacity.context),
      places(placesFor(device, executor, plan, capacity)), hostLimit(hostBytes) {}

std::vector<BufferSpan> SnapshotStore::spansOf(int slot, int length) const {
  std::vector<BufferSpan> spans;
  for (int index = 0; index < std::ssize(plan.buffers); ++index) {
    const Buffer &buffer = plan.buffers[index];
    const uint64_t bytes = buffer.state.slotBytes(length);
    if (buffer.kind == Buffer::Kind::State && buffer.role == Buffer::Role::Model && bytes)
      spans.push_back({{index, buffer.state.slotBytes(context) * slot}, bytes});
  }
  return spans;
}

BufferRange SnapshotStore::rangeOf(const Snapshot &snapshot, uint64_t offset) const {
  return {places.parts().front().buffer, places.bytesEach() * snapshot.place + offset};
}

void SnapshotStore::moveToHost(Snapshot &snapshot) {
  const BufferSpan whole{rangeOf(snapshot, 0), plan.snapshotBytes(snapshot.cursor.length)};
  snapshot.saved = executor.stash({&whole, 1});
  hostUsed += whole.bytes;
  onDevice.remove(&snapshot);
  places.give(std::exchange(snapshot.place, -1));
}

std::unique_ptr<Snapshot> SnapshotStore::take(int slot, const Cursor &cursor) {
  auto snapshot = std::make_unique<Snapshot>(*this, cursor);
  for (;;) {
    if (const std::optional<int> place = places.take()) {
      snapshot->place = *place;
      onDevice.push_back(snapshot.get());
      uint64_t offset = 0;
      for (const auto &[start, bytes] : spansOf(slot, cursor.length))
        executor.copy(rangeOf(*snapshot, std::exchange(offset, offset + bytes)), start, bytes);
      return snapshot;
    }
    if (places.grow(1))
      continue;
    Snapshot &leaving = onDevice.empty() ? *snapshot : *onDevice.front();
    const uint64_t leavingBytes = plan.snapshotBytes(leaving.cursor.length);
    if (hostUsed + leavingBytes > hostLimit) {
      if (!forgetSnapshot || !forgetSnapshot())
        return nullptr;
    } else if (!onDevice.empty()) {
      moveToHost(leaving);
    } else {
      snapshot->saved = executor.stash(spansOf(slot, cursor.length));
      hostUsed += leavingBytes;
      return snapshot;
    }
  }
}

void SnapshotStore::restore(const Snapshot &snapshot, int slot) {
  const std::vector<BufferSpan> spans = spansOf(slot, snapshot.cursor.length);
  if (snapshot.place < 0)
    return executor.restore(snapshot.saved, spans);
  uint64_t offset = 0;
  for (const auto &[start, bytes] : spans)
    executor.copy(start, rangeOf(snapshot, std::exchange(offset, offset + bytes)), bytes);
}

} // namespace mlxcel::state
