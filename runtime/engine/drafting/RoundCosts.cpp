#include "runtime/engine/drafting/RoundCosts.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// Lets a width that was once measured as slow be tried again while every draft is right.
constexpr double Forgiveness = 0.995;
/// What a further draft for each sequence is taken to cost, in plain steps, until it is measured.
constexpr double GuessedRowCost = 0.07, GuessedDepthCost = 0.01;

constexpr int LeastPlainSteps = 2;
/// Steps grow slower with the context, so the plain one is timed again.
constexpr int RoundsBetweenPlainSteps = 48;

/// Interruptions only ever add time, so a slow sample counts for less than a fast one.
void observe(double &estimate, double sample) {
  if (estimate == 0)
    estimate = sample;
  else if (sample < estimate)
    estimate += (sample - estimate) * 0.5;
  else
    estimate += (std::min(sample, 1.5 * estimate) - estimate) * 0.25;
}

} // namespace

double CostCurve::record(int count, double cost, bool mayGrow) {
  greatest = std::max(greatest, count);
  observe(measured[count], cost);
  for (int fewer = 1; fewer < count; ++fewer)
    measured[fewer] = std::min(measured[fewer], measured[count]);
  for (size_t more = count + 1; more < measured.size() && mayGrow; ++more)
    measured[more] *= Forgiveness;
  return measured[count];
}

CostCurve::Costs CostCurve::estimates(double ofNone, double guessedStep) const {
  Costs costs{ofNone};
  for (int count = 1, next = 1; count < std::ssize(costs); ++count) {
    while (next < std::ssize(costs) && (next < count || measured[next] == 0))
      ++next;
    const double before = costs[count - 1];
    costs[count] =
        before +
        (next < std::ssize(costs) ? (measured[next] - before) / (next - count + 1) : guessedStep);
  }
  return costs;
}

bool RoundCosts::wantsPlainStep() const {
  return plainSteps < LeastPlainSteps || roundsSincePlainStep >= RoundsBetweenPlainSteps;
}

void RoundCosts::recordPlainStep(double seconds) {
  observe(plainSeconds, seconds);
  plainSteps = std::min(plainSteps + 1, LeastPlainSteps);
  roundsSincePlainStep = 0;
}

double RoundCosts::recordRound(int drafts, bool wereAllRight, RoundTimes times) {
  ++roundsSincePlainStep;
  // No round is quicker than a plain step, so that was interrupted when it was timed.
  if (times.verifying < 0.95 * plainSeconds) {
    plainSeconds = times.verifying;
    plainSteps = 0;
  }
  return verifying.record(drafts, times.verifying / plainSeconds, wereAllRight) +
         drafting.record(times.depth, times.drafting / plainSeconds, wereAllRight);
}

CostCurve::Costs RoundCosts::ofVerifying(int batch) const {
  return verifying.estimates(1, GuessedRowCost / batch);
}

CostCurve::Costs RoundCosts::ofDrafting() const { return drafting.estimates(0, GuessedDepthCost); }

} // namespace mlxcel::engine
