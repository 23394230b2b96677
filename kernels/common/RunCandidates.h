// What `dec.top_runs` chooses among at one time. So its memory does not grow with the context.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels {

/// In the order of their ids. Scores are never negative, so their bits order them.
struct RunCandidates {
  static constexpr int Room = 4096, MostChosen = Room / 2;
  u32 scores[Room];
  int ids[Room];
};

} // namespace mlxcel::kernels
