#pragma once

#include "kernels/common/Arguments.h"

#include <array>

namespace mlxcel::engine {

/// What rounds cost a batch of one size, in its plain steps, by the drafts of all its sequences.
class RoundCosts {
public:
  /// Whether the plain step is yet to be timed, or should be timed again.
  bool wantsPlainStep() const;
  void recordPlainStep(double seconds);
  /// Gives the cost as now estimated.
  double recordRound(int drafts, bool wereAllRight, double seconds);

  /// For each number of drafts. Between measured ones it is interpolated. Beyond them it is guessed
  /// on the low side, so that more get tried.
  std::array<double, kernels::MaxStepRows> estimates(int batch) const;

  /// The most drafts of any round so far.
  int widest() const { return mostDrafts; }

private:
  int mostDrafts = 0;
  std::array<double, kernels::MaxStepRows> measured{}; // 0 until then.
  double plainSeconds = 0;
  int plainSteps = 0;
  int roundsSincePlainStep = 0;
};

} // namespace mlxcel::engine
