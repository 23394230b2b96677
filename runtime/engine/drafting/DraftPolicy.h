#pragma once

#include "runtime/engine/drafting/Drafter.h"

#include <array>

namespace mlxcel::engine {

/// Chooses the draft length that promises the most tokens a second, from the acceptance and the
/// step times that it is told. When drafting has lost more than it won, it rests, each time for
/// longer.
class DraftPolicy {
public:
  /// Without `adapts` it always asks for `mostDrafts`.
  DraftPolicy(int mostDrafts, bool adapts) : mostDrafts(mostDrafts), adapts(adapts) {}

  struct Choice {
    int drafts = 0;
    /// With no drafts: this one step is plain only so that it can be timed.
    bool timesPlainStep = false;
  };
  /// Call it once for each step.
  Choice choose(Outlook outlook);

  /// `seconds` includes the drafting.
  void recordRound(Outlook outlook, int drafts, int accepted, double seconds);
  void recordPlainStep(double seconds);
  /// A new text forgets the acceptance, and keeps the times.
  void wake();

private:
  struct Record {
    double hits = 0.5, misses = 0.5; // Older rounds count less.
    double credit = 1;               // The plain steps that drafting may yet lose before it rests.
    int restLeft = 0, lastRest = 0;
  };

  double roundCost(int drafts) const;
  /// Tokens a second, over those of plain decode.
  double gain(const Record &record, int drafts) const;

  int mostDrafts;
  bool adapts;
  std::array<Record, 3> records;
  /// In plain steps, by the number of drafts. 0 until measured.
  std::array<double, kernels::MaxSequenceRows> roundCosts{};
  double plainSeconds = 0;
  int plainSteps = 0;
  int roundsSincePlainStep = 0;
};

} // namespace mlxcel::engine
