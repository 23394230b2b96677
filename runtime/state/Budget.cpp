// The weights and the slots come first. Then each of these takes a part of what is left: one
// sequence of the whole context, more slots, the snapshots, the cache, and the other sequences'
// pages.
#include "runtime/state/Budget.h"

#include "kernels/common/State.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <algorithm>

namespace mlxcel::state {
namespace {

using kernels::blocksOf;
using kernels::CacheBlock;

/// A context that must be cut leaves the rest for snapshots and the cache.
constexpr double ContextShare = 7.0 / 8;
/// What more slots may take of the rest. Unlike pages they have their memory from the start.
constexpr double SlotsShare = 1.0 / 3, SharedSlotsShare = 1.0 / 16;
constexpr uint64_t DefaultCacheRam = 4'000'000'000;
/// A chat's prompt leaves up to four, so this is two turns.
constexpr uint64_t SnapshotsPerSlot = 8;
/// On shared memory snapshots take no more than this, or one for each slot.
constexpr uint64_t SharedSnapshotBytes = 1'000'000'000;

Capacity oneSequence(int context, int slots) {
  return {.context = blocksOf(context) * CacheBlock, .slots = slots, .pages = pagesFor(context)};
}

/// The largest of `low` to `high` that `fits`, or else `low`.
int largest(int low, int high, const std::function<bool(int)> &fits) {
  while (low < high) {
    const int middle = high - (high - low) / 2;
    fits(middle) ? low = middle : high = middle - 1;
  }
  return low;
}

class Divider {
public:
  Divider(const Plan &plan, const MemoryWishes &wishes, const MemoryOffer &offer)
      : plan(plan), wishes(wishes), offer(offer), deviceBytes(offer.deviceBytes),
        leastBytes(offer.requiredBytes(oneSequence(1, wishes.slots))) {}

  Budget divide() {
    const int context = chooseContext();
    capacity = oneSequence(context, wishes.slots);
    if (wishes.stateBytes && stateBytes(capacity) > *wishes.stateBytes)
      fail("a context of {} needs {} for its pages, but --kv-memory allows {}", context,
           humanBytes(stateBytes(capacity)), humanBytes(*wishes.stateBytes));
    addSlots();
    addSnapshots();
    const CacheLimits cache = takeCache();
    addPages(cache);
    capacity.context = context;
    return {capacity, cache};
  }

private:
  uint64_t stateBytes(Capacity of) const { return plan.pageBytes() * of.pages + of.snapshotBytes; }

  /// Of the device's room or of the user's limit, whichever is tighter. Over 1 it does not fit.
  double shareTaken(Capacity of) const {
    const double room = std::max(double(deviceBytes) - double(leastBytes), 0.5);
    return std::max(double(offer.requiredBytes(of) - leastBytes) / room,
                    wishes.stateBytes ? double(stateBytes(of)) / double(*wishes.stateBytes) : 0);
  }
  double halfOfTheRest() const { return (shareTaken(capacity) + 1) / 2; }

  int chooseContext() const {
    if (!wishes.mayCutContext)
      return wishes.context;
    const int blocks = largest(1, blocksOf(wishes.context), [&](int count) {
      return shareTaken(oneSequence(count * CacheBlock, wishes.slots)) <= ContextShare;
    });
    return std::min(wishes.context, blocks * CacheBlock);
  }

  void addSlots() {
    const double taken = shareTaken(capacity);
    const double share = taken + (1 - taken) * (offer.isShared ? SharedSlotsShare : SlotsShare);
    capacity.slots = largest(wishes.slots, wishes.mostSlots, [&](int slots) {
      return taken < 1 && shareTaken({capacity.context, slots, capacity.pages}) <= share;
    });
  }

  void addSnapshots() {
    const uint64_t each = plan.snapshotBytes(capacity.context), slots = wishes.slots;
    if (!each)
      return;
    const uint64_t most = SnapshotsPerSlot * capacity.slots;
    const double share = std::min(halfOfTheRest(), 1.0);
    const int count =
        largest(0, int(offer.isShared ? std::clamp(SharedSnapshotBytes / each, slots, most) : most),
                [&](int tried) {
                  return shareTaken({capacity.context, capacity.slots, capacity.pages,
                                     each * tried}) <= share;
                });
    capacity.snapshotBytes = each * count;
  }

  CacheLimits takeCache() {
    const uint64_t left = offer.isShared
                              ? deviceBytes - std::min(deviceBytes, offer.requiredBytes(capacity))
                              : offer.hostBytes;
    const uint64_t bytes =
        std::min(wishes.cacheRam.value_or(std::min(DefaultCacheRam, left / 4)), left);
    if (wishes.cacheRam > bytes)
      note("note: --cache-ram is {}, as no more memory is left", humanBytes(bytes));

    CacheLimits cache;
    uint64_t onHost = bytes;
    if (offer.isShared) {
      // Pages that stay in the pool need no copy to be used again.
      cache.idleBytes = plan.pageBytes() ? bytes / 2 : 0;
      onHost -= cache.idleBytes;
      deviceBytes -= onHost;
    }
    cache.hostPageBytes = !plan.pageBytes() ? 0 : plan.snapshotBytes(1) ? onHost / 2 : onHost;
    cache.hostSnapshotBytes = onHost - cache.hostPageBytes;
    return cache;
  }

  void addPages(const CacheLimits &cache) {
    const uint64_t idle =
        offer.isShared && plan.pageBytes() ? cache.idleBytes / plan.pageBytes() : 0;
    const auto most =
        int(std::min<uint64_t>(uint64_t(capacity.pages) * capacity.slots + idle, INT32_MAX / 2));
    const double share = offer.isShared && !wishes.stateBytes ? std::min(halfOfTheRest(), 1.0) : 1;
    capacity.pages = largest(capacity.pages, most, [&](int pages) {
      return shareTaken({capacity.context, capacity.slots, pages, capacity.snapshotBytes}) <= share;
    });
  }

  const Plan &plan;
  const MemoryWishes &wishes;
  const MemoryOffer &offer;
  uint64_t deviceBytes, leastBytes;
  Capacity capacity;
};

} // namespace

int pagesFor(int context) { return blocksOf(context) + 1; }

uint64_t bytesForContext(const MemoryWishes &wishes, const MemoryOffer &offer) {
  const uint64_t least = offer.requiredBytes(oneSequence(1, wishes.slots));
  const uint64_t more = offer.requiredBytes(oneSequence(wishes.context, wishes.slots)) - least;
  return least + (wishes.mayCutContext ? uint64_t(double(more) / ContextShare) + 1 : more);
}

Budget divideMemory(const Plan &plan, const MemoryWishes &wishes, const MemoryOffer &offer) {
  return Divider(plan, wishes, offer).divide();
}

} // namespace mlxcel::state
