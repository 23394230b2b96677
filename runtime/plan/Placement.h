// How a GPU's plan keeps routed experts or MLPs on the CPU.
//
// Launches of `onHost` kernels come in runs, whose activations are in an arena that both sides
// address. A send precedes each run and a receive follows it, with the GPU's independent launches
// between the run and the receive. A long prefill piece has none of these: it fetches each matrix
// to the GPU, and multiplies there.
//
// With an expert cache the GPU also has places for some of each layer's experts, and a table of
// which are there. Each side runs the choices that the table gives it. The `Admit` program has a
// fetch for each cached matrix, which moves its first expert to its first place. The layer's table
// is the fourth operand of that.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

constexpr const char *HandOverCategory = "hand-over";
/// How many layers have routed experts, or an MLP, wherever those are. Absent when none has.
constexpr const char *ExpertLayersProperty = "expert_layers", *DenseLayersProperty = "dense_layers";
/// The weights of the MLPs that are on the GPU.
constexpr const char *ResidentDenseBytesProperty = "resident_dense_bytes";

bool hasHostKernels(const Plan &plan);

/// For timing the GPU's side alone. The results are meaningless.
void dropHostLaunches(Plan &plan);

/// About how many more layers' experts must leave the GPU to free `bytes`. 0 when none is left.
int layersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes);
/// The same for MLPs.
int denseLayersToOffload(const Plan &plan, int alreadyOnHost, uint64_t bytes);
uint64_t residentDenseBytes(const Plan &plan);

/// What an expert cache holds, or could hold. All 0 for a plan without one.
struct ExpertCacheSize {
  int experts = 0;         // Of a layer.
  uint64_t placeBytes = 0; // For one more place in every layer.
};

ExpertCacheSize expertCacheSizeOf(const Plan &plan);
/// A plan is compiled with one place a layer, and runs with any number up to all its experts.
void setExpertPlaces(Plan &plan, int places);
int placesOf(const Buffer &cachedExperts);

} // namespace mlxcel
