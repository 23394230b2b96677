#include "runtime/engine/drafting/DraftPolicy.h"

#include <algorithm>
#include <bit>
#include <set>

namespace mlxcel::engine {
namespace {

/// The share of its weight that a round keeps with each later one.
constexpr double Memory = 0.9;
/// The same for a sequence that gets no row. Its record fades, so that it is tried again.
constexpr double IdleMemory = 0.98;

/// In plain steps: what a trial after a rest may lose, and the most that a good run can bank.
constexpr double TrialCredit = 0.3, MostCredit = 4;
constexpr int ShortestRest = 16, LongestRest = 256;

/// Each width has to be timed, and a GPU pads a step to a power of two. So beyond so many drafts,
/// only those are tried.
constexpr size_t FinelyTimedDrafts = 7;

/// About the best for a tree of a fixed size: 6 of 15.
int depthOfTree(int drafts) { return (2 * drafts + 4) / 5; }

} // namespace

void DraftPolicy::Record::fade(double memory) {
  hits *= memory;
  tries *= memory;
  expected *= memory;
}

DraftPolicy::Record &DraftPolicy::recordOf(const Share &share, Guess::Source source) {
  return records[share.sequence][{share.outlook, source}];
}

DraftPolicy::ByOutlook<DraftPolicy::Account> &DraftPolicy::accountsOf(size_t batch) {
  return accounts[std::bit_width(batch)];
}

void DraftPolicy::shareEvenly(std::span<Share> batch) const {
  int spare = limits.stepRows - int(batch.size());
  for (int drafts = 1; drafts <= limits.drafts; ++drafts)
    for (Share &share : batch)
      if (share.outlook != Outlook::None && spare-- > 0) {
        share.drafts = drafts;
        share.depth = std::min(limits.branches ? depthOfTree(drafts) : drafts, limits.depth);
      }
}

/// Keeps at least one. If that loses, the account will soon say so.
void DraftPolicy::keepWhatPays(std::vector<Candidate> &candidates, int batch) {
  std::ranges::sort(candidates, {},
                    [](const Candidate &each) { return std::pair(-each.chance, each.depth); });
  // A width that is yet to be timed may be dear, so a step at most doubles the widest so far.
  const RoundCosts &timed = costs[batch];
  const size_t rows =
      std::min<size_t>(limits.stepRows, std::bit_ceil<size_t>(batch + timed.widest() + 1));
  candidates.resize(std::min(candidates.size(), rows - batch));

  const CostCurve::Costs verifying = timed.ofVerifying(batch), drafting = timed.ofDrafting();
  size_t best = 0;
  double bestRate = 0, tokens = batch;
  for (size_t count = 1, depth = 0; count <= candidates.size(); ++count) {
    tokens += candidates[count - 1].chance;
    depth = std::max<size_t>(depth, candidates[count - 1].depth);
    const bool isWorthTiming = count <= FinelyTimedDrafts || count == candidates.size() ||
                               std::has_single_bit(batch + count);
    if (const double rate = tokens / (verifying[count] + drafting[depth]);
        isWorthTiming && rate > bestRate) {
      bestRate = rate;
      best = count;
    }
  }
  candidates.resize(best);
}

bool DraftPolicy::chooseDepths(std::span<Share> batch) {
  if (!limits.adapts) {
    shareEvenly(batch);
    return false;
  }
  ByOutlook<bool> drafts{};
  for (const Outlook outlook : {Outlook::Weak, Outlook::Strong}) {
    if (std::ranges::count(batch, outlook, &Share::outlook) == 0)
      continue;
    int &restLeft = accountsOf(batch.size())[int(outlook)].restLeft;
    drafts[int(outlook)] = restLeft == 0;
    restLeft = std::max(restLeft - 1, 0);
  }
  if (drafts == ByOutlook<bool>())
    return false;
  if (costs[int(batch.size())].wantsPlainStep())
    return true;

  std::vector<Candidate> candidates;
  for (Share &share : batch) {
    const Record &record = recordOf(share, Guess::Source::Main);
    double chance = 1;
    for (int depth = 1; depth <= limits.depth && drafts[int(share.outlook)]; ++depth)
      candidates.push_back({chance *= record.hits / record.tries, &share, depth});
  }
  keepWhatPays(candidates, int(batch.size()));
  for (const Candidate &candidate : candidates)
    ++candidate.share->depth;
  return false;
}

std::vector<DraftTree> DraftPolicy::chooseDrafts(std::span<Share> batch,
                                                 std::span<const Guess> guesses) {
  const int depth = std::ranges::max(batch, {}, &Share::depth).depth;
  std::vector<DraftTree> trees;
  std::vector<Candidate> candidates;
  for (Share &share : batch) {
    const Guess &guess = guesses[trees.size()];
    DraftTree &tree = trees.emplace_back(guess, limits.vocabulary, [&](const Guess::Node &node) {
      const Record &record = recordOf(share, node.source);
      return node.confidence * record.hits / record.expected;
    });
    const int most = std::min({limits.drafts, share.room, tree.size()});
    if (limits.adapts) {
      for (int rank = 0; rank < most; ++rank)
        candidates.push_back({tree.chance(rank), &share, depth});
    } else {
      tree.preferMainChain();
      share.drafts = std::min(share.drafts, most);
    }
  }
  keepWhatPays(candidates, int(batch.size()));
  for (const Candidate &candidate : candidates)
    ++candidate.share->drafts;
  return trees;
}

void DraftPolicy::learn(const Share &share, const Guess &guess, std::span<const int32_t> made) {
  if (guess.nodes.empty()) {
    Record &idle = recordOf(share, Guess::Source::Main);
    idle.fade(IdleMemory);
    idle.hits += (1 - IdleMemory) / 2;
    idle.tries += 1 - IdleMemory;
    idle.expected += 1 - IdleMemory;
  }
  std::set<const Record *> faded;
  std::vector<size_t> rightTokens; // On each node's path, or 0 if any is wrong.
  for (const Guess::Node &node : guess.nodes) {
    const size_t before = node.parent < 0 ? 0 : rightTokens[node.parent];
    const bool isJudged = (node.parent < 0 || before > 0) && before < made.size();
    rightTokens.push_back(isJudged && node.token == made[before] ? before + 1 : 0);
    if (!isJudged)
      continue;
    Record &record = recordOf(share, node.source);
    if (faded.insert(&record).second)
      record.fade(Memory);
    record.hits += rightTokens.back() > 0;
    record.tries += 1;
    record.expected += node.confidence;
  }
}

bool DraftPolicy::settle(Account &account, double gain) {
  account.credit = std::min(account.credit + gain, MostCredit);
  if (account.credit == MostCredit)
    account.lastRest = 0;
  if (account.credit >= 0)
    return false;
  account.restLeft = account.lastRest = std::clamp(2 * account.lastRest, ShortestRest, LongestRest);
  account.credit = TrialCredit;
  return true;
}

void DraftPolicy::recordRound(std::span<const Share> batch, RoundTimes times) {
  if (!limits.adapts)
    return;
  int allDrafts = 0;
  bool wereAllRight = true;
  for (const Share &share : batch) {
    allDrafts += share.drafts;
    wereAllRight = wereAllRight && share.accepted >= std::min(share.drafts, share.depth);
  }
  const double cost = costs[int(batch.size())].recordRound(allDrafts, wereAllRight, times);

  ByOutlook<double> gains{};
  for (const Share &share : batch)
    gains[int(share.outlook)] +=
        share.accepted / double(batch.size()) - (cost - 1) * share.drafts / allDrafts;
  for (const Outlook outlook : {Outlook::Weak, Outlook::Strong})
    if (settle(accountsOf(batch.size())[int(outlook)], gains[int(outlook)]))
      // What was seen before a rest says less about the text after it.
      for (const Share &share : batch)
        records[share.sequence][{outlook, Guess::Source::Main}].fade(0.5);
}

/// In a busy batch texts begin all the time, so only a lone sequence's rest ends with one.
void DraftPolicy::wake(Sequence sequence) {
  records.erase(sequence);
  accountsOf(1) = {};
}

} // namespace mlxcel::engine
