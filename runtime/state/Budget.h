// Divides a device's memory among the weights, the slots, the pages, the snapshots and the cache of
// earlier texts, so that all of them fit together however they grow.
#pragma once

#include "runtime/plan/Plan.h"

#include <functional>
#include <limits>

namespace mlxcel::state {

/// Memory for what no running sequence needs.
struct CacheLimits {
  /// Idle pages for which the pool still grows.
  uint64_t idleBytes = std::numeric_limits<uint64_t>::max();
  // In host memory, for what the device has no room for.
  uint64_t hostPageBytes = 0, hostSnapshotBytes = 0;
};

struct Budget {
  Capacity capacity; // Its context need not be whole blocks.
  CacheLimits cache;
};

struct MemoryWishes {
  int context = 0;
  bool mayCutContext = false;
  int slots = 1;
  std::optional<uint64_t> stateBytes; // For pages and snapshots. Default: what fits.
  std::optional<uint64_t> cacheRam;   // Default: 4 GB, or a quarter of what is left.
  int mostSlots = 0;                  // If this is more than `slots`, spare memory may add some.
};

struct MemoryOffer {
  uint64_t deviceBytes = 0, hostBytes = 0;
  /// The device's memory is the machine's, so the cache and other programs need it too.
  bool isShared = false;
  /// What loading takes of the device, once everything has grown to its limit.
  std::function<uint64_t(Capacity)> requiredBytes;
};

/// The pages that one sequence needs to reach `context`. One more than it fills, since it may copy
/// the page in which it parts from another.
int pagesFor(int context);

/// The device's memory from which on `divideMemory` leaves the context as wished.
uint64_t bytesForContext(const MemoryWishes &wishes, const MemoryOffer &offer);

/// Where not even the least fits it gives that, so that loading refuses with the figures.
Budget divideMemory(const Plan &plan, const MemoryWishes &wishes, const MemoryOffer &offer);

} // namespace mlxcel::state
