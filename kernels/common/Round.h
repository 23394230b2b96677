// A round of drafting as one graph: the model verifies a step's drafts, and the drafter goes on
// from the path that was accepted. Between two programs kernels/cuda/Steer.h makes the next one's
// step, as a `RoundTurn` says:
//
//   Settle   For Settle.h: the last row of each sequence's path.
//   Path     For a drafter with a cache: the rows of each path, with their hidden states.
//   Link     A row for each sequence, which drafts one more token.
//   Block    For each sequence, its newest token and a masked row for each draft.
//   Report   No step. The host gets the proposals, and then the tokens that it waits for.
#pragma once

#include "kernels/common/Sampling.h"

namespace mlxcel::kernels {

/// What the host says of a round, besides its first step.
struct RoundOrders {
  struct Sequence {
    int firstRow, rows;    // In the step that is verified.
    int pathRow, pathRows; // In the step of the turn `Path`: room for its longest path.
    int drafted;           // The length of the drafter's cache.
  };
  int sequences, depth, ticket;
  Sequence sequence[MaxStepRows];
  Row rows[MaxStepRows]; // The sampler overwrites the step's own.
};

struct RoundBoard {
  RoundOrders orders;
  /// Stands in for `Arguments::sampled`. The drafter's steps have the ticket after the model's.
  int sampled[Tickets][MaxStepRows];
  u64 verifiedAt;
};

struct RoundReport {
  u64 draftingNanoseconds;
  Proposal proposals[MaxStepRows][MaxDrafts]; // By sequence, and then by depth.
};

} // namespace mlxcel::kernels
