// How a GPU's plan keeps routed experts on the CPU.
//
// Launches of `onHost` kernels come in runs, whose activations are in an arena that both sides
// address. A send precedes each run and a receive follows it, with the GPU's independent launches
// between the run and the receive. A long prefill piece has none of these: it fetches each matrix
// of experts to the GPU, and multiplies there.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

constexpr const char *HandOverCategory = "hand-over";
/// How many layers have routed experts, wherever they are. Absent when none has.
constexpr const char *ExpertLayersProperty = "expert_layers";

bool hasHostKernels(const Plan &plan);

/// For timing the GPU's side alone. The results are meaningless.
void dropHostLaunches(Plan &plan);

/// About how many more layers' experts must leave the GPU to free `bytes`. 0 when none is left.
int layersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes);

} // namespace mlxcel
