// Runs other tiles' decode steps beside a plan's own, on one copy of the weights.
#pragma once

#include "runtime/engine/Engine.h"

namespace mlxcel {

/// `plan` with only what its one-row decode program needs of kernels, functions and modules.
Plan keepOneRowDecode(Plan plan);

/// Moves the compiled kernels of `trial`, from `keepOneRowDecode`, into `plan`, which is of the
/// same model and options. Gives its launches, as `plan` now numbers the kernels.
std::vector<Launch> adoptTrial(Plan &plan, Plan trial);

/// A plan on a device, with one sequence that has read a prompt.
class TrialBench {
public:
  TrialBench(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints);

  /// Decodes for some milliseconds, with lookahead as the engine does, and always from one state.
  double microsecondsPerStep(const Program &program);

private:
  engine::Engine engine;
  engine::Sequence sequence;
  int steps = 1;
};

} // namespace mlxcel
