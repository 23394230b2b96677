// What a profile's page shows of a model beside its timings.
#pragma once

#include "passes/FusionRecord.h"
#include "runtime/plan/Plan.h"
#include "runtime/support/Json.h"

namespace mlxcel {

/// - `kernels`, by name: its `ir`, the `origin` of its first launch, and its explained `ops`.
/// - `modules`: each one's `name` and `source`.
/// - `programs` of the model's own entry: `prefill`, `rows`, and `modules` by kernel's name.
/// - `layers`: the graph of one for each sequence of kernels. IR from a file names no layers.
Json describePlan(const Plan &plan, const IrModule &fused, const FusionRecord &record);

} // namespace mlxcel
