#pragma once

#include "kernels/common/Arguments.h"
#include "runtime/cuda/Handles.h"

#include <deque>
#include <vector>

namespace mlxcel::cuda {

/// The sampler writes each step's tokens straight to pinned memory, and the host watches for them.
/// That takes no copy and no event between two replays.
class SampledTokens {
public:
  using Tokens = int[kernels::MaxDecodeRows];

  /// For `Arguments::sampled`.
  Tokens *deviceTable() const { return reinterpret_cast<Tokens *>(memory.deviceData()); }

  /// Makes room for one more step, before it is queued, and gives its ticket.
  int expect(int rows);
  bool anyUncollected() const { return !uncollected.empty(); }
  std::vector<int> collect(const Stream &stream);

private:
  struct Step {
    int ticket, rows;
  };

  std::atomic_ref<int> token(int ticket, int row) const;
  bool hasArrived(Step step) const;
  void await(Step step, const Stream &stream) const;

  PinnedMemory memory{kernels::Tickets * sizeof(Tokens)};
  std::deque<Step> uncollected;
  int nextTicket = 0;
};

} // namespace mlxcel::cuda
