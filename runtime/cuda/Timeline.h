#pragma once

#include "runtime/cuda/KernelTrace.h"
#include "runtime/plan/Executor.h"

namespace mlxcel::cuda {

/// Matches traced kernels with the phases of the programs that were submitted, and gives the
/// timeline of each run of `wanted`. Kernels that are not the plan's are cuBLASLt's.
std::vector<std::vector<TimedPhase>> timelines(const Plan &plan, const Program &wanted,
                                               std::span<const Program *const> submitted,
                                               std::span<const KernelRun> runs);

} // namespace mlxcel::cuda
