// Shares out a profiled token's time, so that the parts add up to the whole.
#pragma once

#include "runtime/plan/Executor.h"
#include "runtime/plan/Stages.h"

namespace mlxcel {

/// Microseconds a token, over all the runs of the stage in it.
struct TimedStage : Stage {
  /// Kernels may overlap, so each counts from its start or its predecessor's end, if that is later.
  double busy = 0;
  /// Before it, with nothing running.
  double gap = 0;
  /// How far its time moves from token to token, as `spread` gives it.
  double noise = 0;
};

/// How far a whole token's time moves from one to the next.
double tokenNoise(std::span<const std::vector<TimedPhase>> runs);

/// `runs` is from `Executor::profile`. Each phase of each launch gives its median over them.
std::vector<TimedStage> timeStages(const Plan &plan, const Program &program, int64_t position,
                                   std::span<const std::vector<TimedPhase>> runs);

} // namespace mlxcel
