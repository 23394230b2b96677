// A plan on disk, with a record of what it was compiled for.
#pragma once

#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"
#include "runtime/support/File.h"

#include <span>

namespace mlxcel {

class Checkpoint;

struct PlanOrigin {
  CompileOptions options;
  std::vector<std::string> fingerprints; // The checkpoints'.
  std::string hostIsa;                   // "x86_64 avx2". Empty when nothing runs on the CPU.
  std::string cudaLibrary;               // Which library stood in for NVRTC, if any.
};

/// That of a plan compiled now, on this machine.
PlanOrigin originOf(std::span<const Checkpoint *const> checkpoints, const CompileOptions &options);

/// Why a plan from `stored` cannot serve in place of one from `wanted`. Empty when it can.
/// Where `wanted` has the default fusion, routing or schedule, any will do.
std::string whyUnfit(const PlanOrigin &stored, const PlanOrigin &wanted);

struct StoredPlan {
  PlanOrigin origin;
  Plan plan;
};

/// Keeps only the names of the binaries, and nothing that is needed only while compiling.
std::string serializePlan(StoredPlan stored);

/// Checks the bytes and every index in the plan. Its binaries are still bare names.
StoredPlan parsePlan(std::string_view bytes);

/// Turns those names into paths. An `Error` names a binary that is missing or damaged.
void locateBinaries(Plan &plan, std::span<const Path> folders);

} // namespace mlxcel
