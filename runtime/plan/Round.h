// A decode step, and the drafter's passes that go on from the paths that it accepts, as one graph.
// kernels/common/Round.h says how the device gets from each program to the next.
#pragma once

#include "kernels/common/Round.h"
#include "runtime/plan/Plan.h"
#include "runtime/plan/Step.h"

namespace mlxcel {

/// What the drafter is to make for each sequence.
struct DraftOrder {
  int depth = 1;
  Entry::Kind entry = Entry::Kind::Draft;
  bool mayBranch = false; // Whether its guesses, and so the steps of other rounds, may be trees.
};

struct Round {
  struct Stage {
    const Program *program;
    int rows;
    kernels::RoundTurn::Kind turn = {}; // These two are for the program that steers.
    int link = 0;

    bool operator==(const Stage &) const = default;
  };

  std::vector<Stage> stages; // The first is the model's.
  kernels::RoundOrders orders;
};

/// `drafted` has the length of the drafter's cache for each segment. None if the plan cannot run
/// it.
std::optional<Round> planRound(const Plan &plan, const Step &step, std::span<const int> drafted,
                               DraftOrder order);

} // namespace mlxcel
