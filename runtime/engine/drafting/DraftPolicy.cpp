#include "runtime/engine/drafting/DraftPolicy.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// The share of its weight that a round keeps with each later one.
constexpr double Memory = 0.9;
/// Lets a length that was once measured as slow be tried again while every draft is right.
constexpr double Forgiveness = 0.995;
/// What a further row is taken to cost, in plain steps, until it is measured.
constexpr double GuessedRowCost = 0.08;

/// In plain steps: what a trial after a rest may lose, and the most that a good run can bank.
constexpr double TrialCredit = 0.3, MostCredit = 4;
constexpr int ShortestRest = 16, LongestRest = 256;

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

/// An unmeasured length is guessed on the low side, so that it gets tried.
double DraftPolicy::roundCost(int drafts) const {
  if (roundCosts[drafts] != 0)
    return roundCosts[drafts];
  return drafts == 0 ? 1 : roundCost(drafts - 1) + GuessedRowCost;
}

double DraftPolicy::gain(const Record &record, int drafts) const {
  const double acceptance = record.hits / (record.hits + record.misses);
  double tokens = 1;
  for (int draft = 0; draft < drafts; ++draft)
    tokens = 1 + acceptance * tokens;
  return tokens / roundCost(drafts);
}

DraftPolicy::Choice DraftPolicy::choose(Outlook outlook) {
  if (outlook == Outlook::None)
    return {};
  if (!adapts)
    return {mostDrafts};
  Record &record = records[int(outlook)];
  if (record.restLeft > 0) {
    --record.restLeft;
    return {};
  }
  if (plainSteps < LeastPlainSteps || roundsSincePlainStep >= RoundsBetweenPlainSteps)
    return {.timesPlainStep = true};

  int best = 1;
  for (int drafts = 2; drafts <= mostDrafts; ++drafts)
    if (gain(record, drafts) > gain(record, best))
      best = drafts;
  return {best};
}

void DraftPolicy::recordRound(Outlook outlook, int drafts, int accepted, double seconds) {
  if (plainSeconds == 0)
    return;
  ++roundsSincePlainStep;
  observe(roundCosts[drafts], seconds / plainSeconds);
  for (int fewer = 1; fewer < drafts; ++fewer)
    roundCosts[fewer] = std::min(roundCosts[fewer], roundCosts[drafts]);
  for (int more = drafts + 1; more <= mostDrafts && accepted == drafts; ++more)
    roundCosts[more] *= Forgiveness;

  Record &record = records[int(outlook)];
  record.hits = record.hits * Memory + accepted;
  record.misses = record.misses * Memory + (accepted < drafts);
  record.credit += 1 + accepted - roundCosts[drafts];
  if (record.credit >= MostCredit) {
    record.credit = MostCredit;
    record.lastRest = 0;
  } else if (record.credit < 0) {
    record.restLeft = record.lastRest = std::clamp(2 * record.lastRest, ShortestRest, LongestRest);
    record.credit = TrialCredit;
    // What was seen before a rest says less about the text after it.
    record.hits /= 2;
    record.misses /= 2;
  }
}

void DraftPolicy::recordPlainStep(double seconds) {
  observe(plainSeconds, seconds);
  plainSteps = std::min(plainSteps + 1, LeastPlainSteps);
  roundsSincePlainStep = 0;
}

void DraftPolicy::wake() { records = {}; }

} // namespace mlxcel::engine
