// A short piece and the decode step after it, in one pass over the weights.
//
// The step's rows follow the piece's. A launch that keeps no state gives a row the same bits among
// any others, so it runs once for them all. One with state runs for the piece and then for the
// step, each with its own kernel. What a piece leaves out, such as the head, runs for the step
// alone. So the results are those of the two programs, one after the other.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

struct JointLaunch {
  enum class Rows { Both, Piece, Step };
  Rows rows;
  Launch launch;
};

struct JointProgram {
  const Program *piece, *decode;
  std::vector<JointLaunch> launches;
};

/// Nothing if the plan cannot join so many rows.
std::optional<JointProgram> joinPrograms(const Plan &plan, int pieceRows, int stepRows);

} // namespace mlxcel
