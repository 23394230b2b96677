// Where the time of a decoded token goes, or that of a prompt.
#pragma once

#include "runtime/measure/Workload.h"
#include "runtime/plan/Floor.h"
#include "runtime/plan/Timeline.h"

namespace mlxcel {

/// One run of a stage, in microseconds since the first began.
struct StageRun {
  int stage = 0; // In `Profile::stages`.
  int launch = 0;
  std::string scope;
  double start = 0, end = 0;
};

struct Profile {
  const Plan &plan;
  Mode mode;
  std::vector<const Program *> programs; // A token's, or each piece's.
  std::vector<TimedStage> stages;
  std::map<int, Floor> floors;    // By kernel, of all its launches.
  std::vector<StageRun> timeline; // Of the run halfway through, in the order of their starts.
  double noise = 0;               // Of the whole.
  double unprofiledMicroseconds = 0;
  Peaks peaks;
  std::optional<double> expertHitRate; // Of the unprofiled run: the cache stands still in a trace.

  /// What was profiled.
  const char *subject() const { return mode == Mode::Decode ? "token" : "prompt"; }
};

Profile profileToken(engine::Model &model, const Workload &workload, int hostThreads);

/// The pieces of one sequence's prompt, without the decode step that follows them.
Profile profilePrompt(engine::Model &model, int tokens, int runs, int hostThreads);

} // namespace mlxcel
