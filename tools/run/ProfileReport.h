// The forms in which a profile is shown.
#pragma once

#include "runtime/plan/Timeline.h"
#include "runtime/support/Json.h"

namespace mlxcel {

struct TokenProfile {
  const Plan &plan;
  std::vector<TimedStage> stages;
  double unprofiledMicroseconds = 0;
  double bandwidth = 0; // Bytes a second.

  std::string asText() const;
  Json asJson() const;
  /// A line for each kernel, by its name in the IR.
  std::map<std::string, std::string> figuresByKernel() const;
  /// One run, in the Trace Event format.
  std::string trace(const Program &program, std::vector<TimedPhase> run) const;
};

} // namespace mlxcel
