// Which kernel each of a model's ops ended in, and what the passes refused to do with it.
#pragma once

#include "ir/Module.h"
#include "runtime/plan/CompileOptions.h"

namespace mlxcel {

struct RecordedOp {
  struct Operand {
    int op = -1;        // That gives it, or else
    std::string source; // the name of a checkpoint's tensor, a state or an input.
  };
  std::string name;   // "rms_norm"
  std::string scope;  // "layers.3.mlp"
  std::string layer;  // "layers.3", or the scope if that has no number.
  std::string result; // A name that no other result in its layer has.
  std::vector<Operand> operands;
  std::vector<std::string> refusals; // "not ACTION: REASON"
};

/// The role of a fusion or a launch that the input had already.
constexpr const char *AlreadyFused = "already fused";

struct RecordedLaunch {
  struct Member {
    int op = 0;
    std::string role; // "input hook", "anchor", "epilogue", "map" or `AlreadyFused`.
  };
  std::string entry, kernel;
  std::vector<Member> members; // In the model's order. A view may be in several launches.
};

struct FusionRecord {
  std::vector<RecordedOp> ops;
  std::vector<RecordedLaunch> launches;
};

/// Follows the ops of `input` through the passes. `fused` is what those made of an equal module,
/// and names the kernels.
FusionRecord recordFusion(IrModule input, const IrModule &fused, const CompileOptions &options);

} // namespace mlxcel
