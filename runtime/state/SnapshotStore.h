// A snapshot is a copy of all that the model keeps in a slot and not in pages: rings, conv history
// and recurrent state. They stay on the device while there is room, and then in host memory.
#pragma once

#include "runtime/state/Cursor.h"
#include "runtime/state/Places.h"

#include <list>

namespace mlxcel::state {

class SnapshotStore;

class Snapshot {
public:
  Snapshot(SnapshotStore &store, const Cursor &cursor) : cursor(cursor), store(store) {}
  ~Snapshot();
  Snapshot(const Snapshot &) = delete;
  Snapshot &operator=(const Snapshot &) = delete;

  const Cursor cursor;

private:
  friend SnapshotStore;

  SnapshotStore &store;
  int place = -1; // Negative in host memory.
  Stash saved;
};

class SnapshotStore {
public:
  SnapshotStore(Device &device, Executor &executor, const Plan &plan, Capacity capacity,
                uint64_t hostBytes);

  /// Asked to drop a snapshot, and says whether there was one.
  std::function<bool()> forgetSnapshot;

  /// Whether pages alone are not enough to bring a sequence back.
  bool isNeeded() const { return places.bytesEach() > 0; }

  /// Null when there is no room for even one.
  std::unique_ptr<Snapshot> take(int slot, const Cursor &cursor);
  void restore(const Snapshot &snapshot, int slot);

private:
  friend Snapshot;

  /// What a snapshot holds of a slot, one after another.
  std::vector<BufferSpan> spansOf(int slot, int length) const;
  BufferRange rangeOf(const Snapshot &snapshot, uint64_t offset) const;
  void moveToHost(Snapshot &snapshot);

  Executor &executor;
  const Plan &plan;
  int context;
  Places places;
  uint64_t hostLimit, hostUsed = 0;
  std::list<Snapshot *> onDevice; // The oldest first.
};

} // namespace mlxcel::state
