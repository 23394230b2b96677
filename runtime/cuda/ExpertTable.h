// Which of one layer's experts have a place on the GPU, and which should. It makes no CUDA call.
//
// Each expert has a count of its choices that fades by half in 44 steps, so the busy ones of the
// last few sentences count most. One replaces another only when its lead is more than chance would
// give, since a swap costs the host's memory as much as a miss.
#pragma once

#include "runtime/plan/Executor.h"

#include <mutex>

namespace mlxcel::cuda {

class ExpertTable {
public:
  struct Swap {
    int expert, place;
  };

  /// `entries` is what kernels read: each expert's place, or -1. The places start empty.
  explicit ExpertTable(std::span<int> entries);

  /// One step's `missed`, from `dec.find_cached`. This and `lookups` are for any thread.
  void count(std::span<const int> missed);
  ExpertLookups lookups() const;

  bool holds(int expert) const { return entries[expert] >= 0; }
  /// Takes the idlest expert off the table if a much busier one is missing, which is to get its
  /// place once no kernel reads that.
  std::optional<Swap> evict();
  /// The expert's weights are in their place.
  void admit(Swap swap);

private:
  std::span<int> entries;
  std::vector<bool> isArriving;

  mutable std::mutex mutex;
  std::vector<uint32_t> counts;
  ExpertLookups total;
};

} // namespace mlxcel::cuda
