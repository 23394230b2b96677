// What fusion decided, kernel by kernel.
#pragma once

#include "passes/FusionRecord.h"

namespace mlxcel {

struct ExplainedOp {
  std::string role;
  std::string equation; // "%silu = silu(%ffn_gate_out)"
  std::vector<std::string> refusals;
};

/// Its ops are named as in its first launch, and have the refusals that they met in any.
struct ExplainedKernel {
  std::string name;
  std::string layer; // Of the first launch.
  int launches = 0;
  std::vector<ExplainedOp> ops;
};

/// In the order of their first launches.
std::vector<ExplainedKernel> explainKernels(const FusionRecord &record);

std::string explanationAsText(const FusionRecord &record);

/// That of its last op.
const std::string &layerOf(const FusionRecord &record, const RecordedLaunch &launch);

} // namespace mlxcel
