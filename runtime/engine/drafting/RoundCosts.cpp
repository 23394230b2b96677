#include "runtime/engine/drafting/RoundCosts.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// Lets a width that was once measured as slow be tried again while every draft is right.
constexpr double Forgiveness = 0.995;
/// What a further draft for each sequence is taken to cost, in plain steps, until it is measured.
constexpr double GuessedCost = 0.08;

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

bool RoundCosts::wantsPlainStep() const {
  return plainSteps < LeastPlainSteps || roundsSincePlainStep >= RoundsBetweenPlainSteps;
}

void RoundCosts::recordPlainStep(double seconds) {
  observe(plainSeconds, seconds);
  plainSteps = std::min(plainSteps + 1, LeastPlainSteps);
  roundsSincePlainStep = 0;
}

double RoundCosts::recordRound(int drafts, bool wereAllRight, double seconds) {
  ++roundsSincePlainStep;
  mostDrafts = std::max(mostDrafts, drafts);
  // No round is quicker than a plain step, so that was interrupted when it was timed.
  if (seconds < 0.95 * plainSeconds) {
    plainSeconds = seconds;
    plainSteps = 0;
  }
  observe(measured[drafts], seconds / plainSeconds);
  for (int fewer = 1; fewer < drafts; ++fewer)
    measured[fewer] = std::min(measured[fewer], measured[drafts]);
  for (size_t more = drafts + 1; more < measured.size() && wereAllRight; ++more)
    measured[more] *= Forgiveness;
  return measured[drafts];
}

std::array<double, kernels::MaxStepRows> RoundCosts::estimates(int batch) const {
  std::array<double, kernels::MaxStepRows> costs{1};
  for (int drafts = 1, next = 1; drafts < std::ssize(costs); ++drafts) {
    while (next < std::ssize(costs) && (next < drafts || measured[next] == 0))
      ++next;
    const double before = costs[drafts - 1];
    costs[drafts] =
        before + (next < std::ssize(costs) ? (measured[next] - before) / (next - drafts + 1)
                                           : GuessedCost / batch);
  }
  return costs;
}

} // namespace mlxcel::engine
