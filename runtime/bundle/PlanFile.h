// A plan on disk, with a record of what it was compiled for.
#pragma once

#include "runtime/plan/StoredPlan.h"
#include "runtime/support/File.h"

#include <span>

namespace mlxcel {

class Checkpoint;

/// That of a plan compiled now, on this machine.
PlanOrigin originOf(std::span<const Checkpoint *const> checkpoints, const CompileOptions &options);

/// Why a plan from `stored` cannot serve in place of one from `wanted`. Empty when it can.
/// Where `wanted` has the default fusion, routing or schedule, any will do.
std::string whyUnfit(const PlanOrigin &stored, const PlanOrigin &wanted);

/// Keeps only the names of the binaries, and nothing that is needed only while compiling.
std::string serializePlan(StoredPlan stored);

/// Reads every released version. Checks the bytes and every index in the plan. Its binaries are
/// still bare names.
StoredPlan parsePlan(std::string_view bytes);

/// Turns those names into paths. An `Error` names a binary that is missing or damaged.
void locateBinaries(Plan &plan, std::span<const Path> folders);

} // namespace mlxcel
