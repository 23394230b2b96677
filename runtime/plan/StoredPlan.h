#pragma once

#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// What a plan was compiled for.
struct PlanOrigin {
  CompileOptions options;
  std::vector<std::string> fingerprints; // The checkpoints'.
  std::string hostIsa;                   // "x86_64 avx2". Empty when nothing runs on the CPU.
  std::string cudaLibrary;               // Which library stood in for NVRTC, if any.
};

struct StoredPlan {
  PlanOrigin origin;
  Plan plan;
  /// The IR that it was built from. A bundle keeps it in a file of its own, which no run reads.
  std::string ir;
};

} // namespace mlxcel
