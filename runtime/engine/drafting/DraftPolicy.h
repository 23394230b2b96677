#pragma once

#include "runtime/engine/drafting/DraftTree.h"
#include "runtime/engine/drafting/Drafter.h"
#include "runtime/engine/drafting/RoundCosts.h"

#include <map>

namespace mlxcel::engine {

/// Shares a step's spare rows among its sequences. Each goes to the draft that is likeliest to be
/// accepted, and it uses as many as promise the most tokens a second, by the times that it is told.
/// When drafting has lost more than it won, it rests, each time for longer.
///
/// It decides twice: how deep to draft, by each sequence's record, and then which drafts to verify,
/// by the drafter's confidence in them.
class DraftPolicy {
public:
  struct Limits {
    int stepRows = kernels::MaxStepRows;
    int drafts = 7, depth = 7; // Of one sequence.
    int vocabulary = INT32_MAX;
    /// Without `adapts` it shares out all the rows, evenly. With `branches`, most are then for
    /// that.
    bool adapts = true, branches = false;
  };
  explicit DraftPolicy(const Limits &limits) : limits(limits) {}

  /// One sequence's part in a step.
  struct Share {
    Sequence sequence = 0;
    Outlook outlook = Outlook::Strong;
    int room = kernels::MaxDrafts; // The drafts that its reply has a use for.
    int depth = 0, drafts = 0, accepted = 0;
  };

  /// Sets each one's `depth`. Call it once for each step. Gives true if a step is plain only so
  /// that it can be timed.
  bool chooseDepths(std::span<Share> batch);
  /// Sets each one's `drafts`, which are the first of its tree.
  std::vector<DraftTree> chooseDrafts(std::span<Share> batch, std::span<const Guess> guesses);

  /// `made` are the tokens that followed. They judge drafts that got no row too.
  void learn(const Share &share, const Guess &guess, std::span<const int32_t> made);
  void recordRound(std::span<const Share> batch, RoundTimes times);
  void recordPlainStep(int batch, double seconds) { costs[batch].recordPlainStep(seconds); }
  /// A new text forgets the acceptance, and keeps the times.
  void wake(Sequence sequence);

private:
  /// Of the drafts whose parent was right. Older rounds count less.
  struct Record {
    double hits = 0.5, tries = 1;
    double expected = 1; // The hits that the drafter's confidence promised.

    void fade(double memory);
  };

  struct Account {
    double credit = 1; // The plain steps that drafting may yet lose before it rests.
    int restLeft = 0, lastRest = 0;
  };

  /// A row that a sequence could use.
  struct Candidate {
    double chance; // That it and the drafts before it are all accepted.
    Share *share;
    int depth; // How far the drafter goes for it.
  };

  template <typename T>
  using ByOutlook = std::array<T, 3>;

  Record &recordOf(const Share &share, Guess::Source source);
  ByOutlook<Account> &accountsOf(size_t batch);
  void keepWhatPays(std::vector<Candidate> &candidates, int batch);
  void shareEvenly(std::span<Share> batch) const;
  /// Gives true if it begins a rest.
  static bool settle(Account &account, double gain);

  Limits limits;
  std::map<Sequence, std::map<std::pair<Outlook, Guess::Source>, Record>> records;
  std::map<int, RoundCosts> costs;            // By the batch's size,
  std::map<int, ByOutlook<Account>> accounts; // and by its logarithm.
};

} // namespace mlxcel::engine
