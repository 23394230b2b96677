#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel::state {

/// The counters that give a sequence's bytes their meaning.
struct Cursor {
  int length = 0;
  int committed = 0; // The recurrent state may have taken these. Later positions are only logged.
  int furthest = 0;  // The greatest length reached, which decides what a ring has overwritten.
  int drafted = 0;   // The length of a drafter's own cache.

  /// Always true of 0, and of any length within the last step.
  bool canRewind(const Plan &plan, int to) const {
    return to == 0 || to == length ||
           (to < length && (!plan.rewindsOneStepOnly || to >= committed) &&
            (!plan.ringSlack || furthest - to <= plan.ringSlack));
  }
};

} // namespace mlxcel::state
