// Where a decoded token's time goes.
#pragma once

#include "runtime/measure/Workload.h"
#include "runtime/plan/Timeline.h"

namespace mlxcel {

struct TokenProfile {
  const Plan &plan;
  const Program &program;
  std::vector<TimedStage> stages;
  std::vector<TimedPhase> timeline; // Of the token halfway through.
  double noise = 0;                 // Of a whole token.
  double unprofiledMicroseconds = 0;
  double bandwidth = 0; // Bytes a second.
};

TokenProfile profileToken(engine::Model &model, const Workload &workload);

/// The compiler builds the IR that ran again, and writes `figures` into it, each beside the kernel
/// that it names. `bundle` is the model's, if it was one.
void dumpAnnotatedIr(engine::Model &model, const Path &bundle,
                     const std::map<std::string, std::string> &figures, const Path &folder);

} // namespace mlxcel
