#include "runtime/engine/drafting/DraftPolicy.h"

#include <algorithm>

namespace mlxcel {
namespace {

/// The share of its weight that a round keeps with each later one.
constexpr double Memory = 0.85;
/// What was seen before a rest says less about the text after it.
constexpr double MemoryOverRest = 0.5;
constexpr double Forgiveness = 0.995;
/// A round also gives up lookahead, and the figures are noisy.
constexpr double LeastGain = 1.03;
/// Enough for the next rest to be a short one again.
constexpr double ClearGain = 1.25;
constexpr int ShortestRest = 16, LongestRest = 256;
constexpr int LeastPlainSteps = 2;
/// Steps grow slower with the context, so the plain one is timed again.
constexpr int RoundsBetweenPlainSteps = 48;
/// What a further row is taken to cost, in plain steps, until it is measured.
constexpr double GuessedRowCost = 0.08;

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
  const double acceptance =
      (record.hits + record.doubt) / (record.hits + record.misses + 2 * record.doubt);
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
  if (plainSteps < LeastPlainSteps || roundsSincePlainStep >= RoundsBetweenPlainSteps)
    return {.timesPlainStep = true};

  Record &record = records[int(outlook)];
  if (record.restLeft > 0) {
    --record.restLeft;
    return {};
  }
  int best = 1;
  for (int drafts = 2; drafts <= mostDrafts; ++drafts)
    if (gain(record, drafts) > gain(record, best))
      best = drafts;
  if (record.isProbing || gain(record, best) >= LeastGain)
    return {best};

  record.lastRest = std::clamp(2 * record.lastRest, ShortestRest, LongestRest);
  record.restLeft = record.lastRest;
  record.isProbing = true;
  return {};
}

void DraftPolicy::recordRound(Outlook outlook, int drafts, int accepted, double seconds) {
  if (plainSeconds == 0)
    return;
  ++roundsSincePlainStep;
  observe(roundCosts[drafts], seconds / plainSeconds);
  // A length that is no longer chosen would keep one unlucky measurement for ever.
  for (int fewer = 1; fewer < drafts; ++fewer)
    roundCosts[fewer] = std::min(roundCosts[fewer], roundCosts[drafts]);
  for (int more = drafts + 1; more <= mostDrafts && accepted == drafts; ++more)
    roundCosts[more] *= Forgiveness;

  Record &record = records[int(outlook)];
  const double memory = record.isProbing ? MemoryOverRest : Memory;
  record.hits = record.hits * memory + accepted;
  record.misses = record.misses * memory + (accepted < drafts);
  record.doubt *= memory * memory;
  // A probe that is right goes on until the figures speak for themselves.
  record.isProbing =
      record.isProbing && accepted == drafts &&
      gain(record, drafts)<LeastGain &&double(drafts + 1)> LeastGain * roundCosts[drafts];
  if (gain(record, drafts) >= ClearGain)
    record.lastRest = 0;
}

void DraftPolicy::recordPlainStep(double seconds) {
  observe(plainSeconds, seconds);
  plainSteps = std::min(plainSteps + 1, LeastPlainSteps);
  roundsSincePlainStep = 0;
}

void DraftPolicy::wake() {
  for (Record &record : records)
    record.restLeft = record.lastRest = 0;
}

} // namespace mlxcel
