// The passes in order, from a model's IR to what code generation reads.
#pragma once

#include "ir/Module.h"
#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Plan.h"

#include <functional>

namespace mlxcel {

struct PipelineObserver {
  /// After each pass, by its flag's name: "dec-fuse-epilogues".
  std::function<void(std::string_view pass, const IrModule &module)> afterPass;
  /// Whether passes give each decision to fuse, and each refusal with its reason, as a remark.
  bool explains = false;
};

/// Takes IR from any stage: what is already fused stays so. Tiles that the IR holds for this target
/// stay too; other kernels take theirs from `tuned`, by `Kernel::key`, or else the default.
void runPipeline(IrModule &module, const CompileOptions &options,
                 const std::map<std::string, Tiles> &tuned = {},
                 const PipelineObserver &observer = {});

/// Sets a `profile` attribute on the named kernels, which a dump then shows beside their ops.
void annotateKernels(IrModule &module, const std::map<std::string, std::string> &figures);

} // namespace mlxcel
