// The speed of prefill and decode, over several runs of a workload.
#pragma once

#include "runtime/measure/Workload.h"

namespace mlxcel {

struct BenchResult {
  std::vector<WorkloadTimes> runs;
  WorkloadTimes typical; // The median times, and the sums of drafts.
  uint64_t bytesPerToken = 0;
  double bandwidth = 0; // Bytes a second.
  // The CPU's part of those bytes and its bandwidth, where it runs some of a GPU's plan.
  uint64_t hostBytesPerToken = 0;
  double hostBandwidth = 0;
};

/// After one run to warm up.
BenchResult runBench(engine::Model &model, const Workload &workload, int runs, int hostThreads);

// Tokens a second.
double prefillRate(const Workload &workload, const WorkloadTimes &times);
double decodeRate(const Workload &workload, const WorkloadTimes &times);

/// The time that a step's bytes take on each side, over the step's. A batch reads its weights once.
double bandwidthShare(const Workload &workload, const BenchResult &result);

} // namespace mlxcel
