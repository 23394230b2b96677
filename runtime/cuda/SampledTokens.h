#pragma once

#include "kernels/common/Arguments.h"
#include "runtime/cuda/Handles.h"

#include <chrono>
#include <deque>
#include <span>
#include <vector>

namespace mlxcel::cuda {

/// The sampler writes each step's tokens straight to pinned memory, and the host watches for them.
/// That takes no copy and no event between two replays.
class SampledTokens {
public:
  explicit SampledTokens(int stride) : stride(stride) {}

  using Table = decltype(kernels::Arguments::sampled);
  using ReportTable = decltype(kernels::Arguments::logprobs);

  /// For `Arguments::sampled`.
  Table deviceTable() const { return reinterpret_cast<Table>(memory.deviceData()); }
  /// For `Arguments::logprobs`.
  ReportTable deviceReports() const { return reinterpret_cast<ReportTable>(reports.deviceData()); }

  /// The ticket of the next step that is expected.
  int nextTicket() const { return upcoming; }
  /// Makes room for one more step, before it is queued.
  void expect(int rows);
  bool anyUncollected() const { return !uncollected.empty(); }
  std::vector<int> collect(const Stream &stream);
  std::span<const kernels::LogprobReport> collectedReports() const;

private:
  struct Expected {
    int ticket, rows;
  };

  std::atomic_ref<int> token(int ticket, int row) const;
  bool hasArrived(Expected step) const;
  void await(Expected step, const Stream &stream);

  int stride;
  PinnedMemory memory{sizeof(int) * kernels::Tickets * stride};
  PinnedMemory reports{sizeof(kernels::LogprobReport) * kernels::Tickets * stride};
  std::deque<Expected> uncollected;
  int upcoming = 0, collected = 0;
  std::chrono::nanoseconds lastWait{};
};

} // namespace mlxcel::cuda
