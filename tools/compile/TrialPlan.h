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
  static constexpr int Depth = 512;

  /// `steps` is the most that one call decodes.
  TrialBench(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints,
             int steps);

  /// `program` may be several decode steps, end to end.
  std::vector<std::vector<TimedPhase>> profile(const Program &program, int runs);
  /// With lookahead, as the engine decodes.
  double secondsPerStep(const Program &program, int steps);

private:
  void submitFirst(const Program &program);

  Engine engine;
  Sequence sequence;
};

} // namespace mlxcel
