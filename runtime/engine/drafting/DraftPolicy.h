#pragma once

#include "runtime/engine/drafting/Drafter.h"
#include "runtime/engine/drafting/RoundCosts.h"

#include <map>

namespace mlxcel::engine {

/// Shares a step's spare rows among its sequences. Each goes to the draft that is likeliest to be
/// accepted, and it uses as many as promise the most tokens a second, by the times that it is told.
/// When drafting has lost more than it won, it rests, each time for longer.
class DraftPolicy {
public:
  /// Without `adapts` it shares out all the rows, evenly.
  DraftPolicy(int mostRows, bool adapts) : mostRows(mostRows), adapts(adapts) {}

  /// One sequence's part in a step.
  struct Share {
    Sequence sequence = 0;
    Outlook outlook = Outlook::Strong;
    int most = 0; // Drafts that it could take.
    int drafts = 0, accepted = 0;
  };

  /// Sets each one's `drafts`. Call it once for each step. Gives true if a step is plain only so
  /// that it can be timed.
  bool choose(std::span<Share> batch);

  /// `seconds` includes the drafting.
  void recordRound(std::span<const Share> batch, double seconds);
  void recordPlainStep(int batch, double seconds) { costs[batch].recordPlainStep(seconds); }
  /// A new text forgets the acceptance, and keeps the times.
  void wake(Sequence sequence);

private:
  /// Older rounds count less.
  struct Acceptance {
    double hits = 0.5, misses = 0.5;
  };

  struct Account {
    double credit = 1; // The plain steps that drafting may yet lose before it rests.
    int restLeft = 0, lastRest = 0;
  };

  template <typename T>
  using ByOutlook = std::array<T, 3>;

  Acceptance &acceptanceOf(const Share &share);
  ByOutlook<Account> &accountsOf(size_t batch);
  void shareByMerit(std::span<Share> batch, const ByOutlook<bool> &drafts);
  void shareEvenly(std::span<Share> batch) const;
  /// Gives true if it begins a rest.
  static bool settle(Account &account, double gain);

  int mostRows;
  bool adapts;
  std::map<Sequence, ByOutlook<Acceptance>> acceptances;
  std::map<int, RoundCosts> costs;            // By the batch's size,
  std::map<int, ByOutlook<Account>> accounts; // and by its logarithm.
};

} // namespace mlxcel::engine
