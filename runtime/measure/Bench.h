// The speed of prefill and decode, over several runs of a workload.
#pragma once

#include "runtime/measure/Workload.h"

namespace mlxcel {

struct BenchResult {
  std::vector<WorkloadTimes> runs;
  WorkloadTimes typical; // The median times, and the sums of drafts.
  uint64_t bytesPerToken = 0;
  double bandwidth = 0; // Bytes a second.
};

/// After one run to warm up.
BenchResult runBench(engine::Model &model, const Workload &workload, int runs);

// Tokens a second.
double prefillRate(const Workload &workload, const WorkloadTimes &times);
double decodeRate(const Workload &workload, const WorkloadTimes &times);

/// A batch reads its weights once a step.
double bandwidthShare(const Workload &workload, const BenchResult &result);

} // namespace mlxcel
