#pragma once

#include "runtime/cuda/KernelTrace.h"
#include "runtime/plan/Executor.h"

#include <chrono>
#include <deque>

namespace mlxcel::cuda {

struct Trace {
  std::vector<const Program *> submitted;
  std::deque<Program> joint; // The launches of each joint program among those.
  std::vector<KernelRun> kernels;
  /// For each hand-over, when each of the CPU's phases began, then when the last ended.
  std::vector<std::vector<std::chrono::steady_clock::time_point>> handOvers;
};

/// Matches what ran with the phases of the programs that were submitted, and gives the timeline of
/// each run of `wanted`. Kernels that are not the plan's are cuBLASLt's.
std::vector<std::vector<TimedPhase>> timelines(const Plan &plan, const Program &wanted,
                                               const Trace &trace);

} // namespace mlxcel::cuda
