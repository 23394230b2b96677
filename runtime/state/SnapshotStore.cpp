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
  store.hostUsed -= saved.size();
  if (place < 0)
    return;
  store.onDevice.remove(this);
  store.places.give(place);
}

SnapshotStore::SnapshotStore(Device &device, Executor &executor, const Plan &plan,
                             Capacity capacity, uint64_t hostBytes)
    : executor(executor), plan(plan), context(capacity.context),
      places(placesFor(device, executor, plan, capacity)), hostLimit(hostBytes) {}

void SnapshotStore::forEachPart(int slot, int length, const auto &visit) const {
  uint64_t offset = 0;
  for (int index = 0; index < std::ssize(plan.buffers); ++index) {
    const Buffer &buffer = plan.buffers[index];
    const uint64_t bytes = buffer.state.slotBytes(length);
    if (buffer.kind != Buffer::Kind::State || buffer.role != Buffer::Role::Model || !bytes)
      continue;
    visit(BufferRange{index, buffer.state.slotBytes(context) * slot}, offset, bytes);
    offset += bytes;
  }
}

BufferRange SnapshotStore::rangeOf(const Snapshot &snapshot, uint64_t offset) const {
  return {places.parts().front().buffer, places.bytesEach() * snapshot.place + offset};
}

void SnapshotStore::moveToHost(Snapshot &snapshot) {
  snapshot.saved.resize(plan.snapshotBytes(snapshot.cursor.length));
  hostUsed += snapshot.saved.size();
  executor.read(rangeOf(snapshot, 0), snapshot.saved);
  onDevice.remove(&snapshot);
  places.give(std::exchange(snapshot.place, -1));
}

std::unique_ptr<Snapshot> SnapshotStore::take(int slot, const Cursor &cursor) {
  auto snapshot = std::make_unique<Snapshot>(*this, cursor);
  for (;;) {
    if (const std::optional<int> place = places.take()) {
      snapshot->place = *place;
      onDevice.push_back(snapshot.get());
      forEachPart(slot, cursor.length, [&](BufferRange part, uint64_t offset, uint64_t bytes) {
        executor.copy(rangeOf(*snapshot, offset), part, bytes);
      });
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
      snapshot->saved.resize(leavingBytes);
      hostUsed += leavingBytes;
      forEachPart(slot, cursor.length, [&](BufferRange part, uint64_t offset, uint64_t bytes) {
        executor.read(part, std::span(snapshot->saved).subspan(offset, bytes));
      });
      return snapshot;
    }
  }
}

void SnapshotStore::restore(const Snapshot &snapshot, int slot) {
  forEachPart(slot, snapshot.cursor.length, [&](BufferRange part, uint64_t offset, uint64_t bytes) {
    if (snapshot.place < 0)
      executor.write(part, std::span(snapshot.saved).subspan(offset, bytes));
    else
      executor.copy(part, rangeOf(snapshot, offset), bytes);
  });
}

} // namespace mlxcel::state
