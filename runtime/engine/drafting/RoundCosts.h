#pragma once

#include "kernels/common/Arguments.h"

#include <array>

namespace mlxcel::engine {

/// A cost that grows with a count, as far as it has been measured.
class CostCurve {
public:
  using Costs = std::array<double, kernels::MaxStepRows>;

  /// Gives the cost as now estimated. `mayGrow` lets greater counts be tried again.
  double record(int count, double cost, bool mayGrow);
  /// For each count. Between measured ones it is interpolated. Beyond them it rises by
  /// `guessedStep`.
  Costs estimates(double ofNone, double guessedStep) const;
  int greatestCount() const { return greatest; }

private:
  int greatest = 0;
  Costs measured{}; // 0 until then.
};

/// How long a round took.
struct RoundTimes {
  double verifying = 0, drafting = 0; // Seconds.
  int depth = 0;                      // How far that drafting went.
};

/// What rounds cost a batch of one size, in its plain steps. What is not measured yet is guessed on
/// the low side, so that it gets tried.
class RoundCosts {
public:
  /// Whether the plain step is yet to be timed, or should be timed again.
  bool wantsPlainStep() const;
  void recordPlainStep(double seconds);
  /// Gives the cost as now estimated.
  double recordRound(int drafts, bool wereAllRight, RoundTimes times);

  /// By the drafts of all the sequences.
  CostCurve::Costs ofVerifying(int batch) const;
  /// By the depth.
  CostCurve::Costs ofDrafting() const;

  /// The most drafts of any round so far.
  int widest() const { return verifying.greatestCount(); }

private:
  CostCurve verifying, drafting;
  double plainSeconds = 0;
  int plainSteps = 0;
  int roundsSincePlainStep = 0;
};

} // namespace mlxcel::engine
