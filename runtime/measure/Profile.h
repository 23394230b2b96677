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
  double unprofiledMicroseconds = 0;
  double bandwidth = 0; // Bytes a second.
};

TokenProfile profileToken(engine::Model &model, const Workload &workload);

/// The compiler builds the IR again with the tiles that ran, and writes `figures` into it, each
/// beside the kernel that it names.
void dumpAnnotatedIr(engine::Model &model, const std::map<std::string, std::string> &figures,
                     const Path &folder);

} // namespace mlxcel
