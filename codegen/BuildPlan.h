#pragma once

#include "ir/Module.h"
#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// From IR that `runPipeline` has finished. The plan's modules hold source, not yet binaries.
Plan buildPlan(const IrModule &module, const CompileOptions &options);

} // namespace mlxcel
