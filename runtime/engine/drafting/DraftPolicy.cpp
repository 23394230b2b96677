#include "runtime/engine/drafting/DraftPolicy.h"

#include <algorithm>
#include <bit>

namespace mlxcel::engine {
namespace {

/// The share of its weight that a round keeps with each later one.
constexpr double Memory = 0.9;
/// The same for a sequence that gets no row. Its record fades, so that it is tried again.
constexpr double IdleMemory = 0.98;

/// In plain steps: what a trial after a rest may lose, and the most that a good run can bank.
constexpr double TrialCredit = 0.3, MostCredit = 4;
constexpr int ShortestRest = 16, LongestRest = 256;

} // namespace

DraftPolicy::Acceptance &DraftPolicy::acceptanceOf(const Share &share) {
  return acceptances[share.sequence][int(share.outlook)];
}

DraftPolicy::ByOutlook<DraftPolicy::Account> &DraftPolicy::accountsOf(size_t batch) {
  return accounts[std::bit_width(batch)];
}

void DraftPolicy::shareEvenly(std::span<Share> batch) const {
  int spare = mostRows - int(batch.size());
  for (int depth = 1; depth <= kernels::MaxDrafts; ++depth)
    for (Share &share : batch)
      if (share.outlook != Outlook::None && share.most >= depth && spare-- > 0)
        share.drafts = depth;
}

void DraftPolicy::shareByMerit(std::span<Share> batch, const ByOutlook<bool> &drafts) {
  struct Candidate {
    double chance; // That it and the drafts before it are all accepted.
    Share *share;
  };
  std::vector<Candidate> candidates;
  for (Share &share : batch) {
    const auto [hits, misses] = acceptanceOf(share);
    double chance = 1;
    for (int draft = 0; draft < share.most && drafts[int(share.outlook)]; ++draft)
      candidates.push_back({chance *= hits / (hits + misses), &share});
  }
  std::ranges::sort(candidates, std::greater(), &Candidate::chance);
  // A width that is yet to be timed may be dear, so a step at most doubles the widest so far.
  const RoundCosts &timed = costs[int(batch.size())];
  const size_t rows = std::min<size_t>(mostRows, std::bit_ceil(batch.size() + timed.widest() + 1));
  candidates.resize(std::min(candidates.size(), rows - batch.size()));

  // At least one is taken. If that loses, the account will soon say so.
  const auto cost = timed.estimates(int(batch.size()));
  size_t best = 0;
  double bestRate = 0, tokens = double(batch.size());
  for (size_t count = 1; count <= candidates.size(); ++count) {
    tokens += candidates[count - 1].chance;
    // Each width has to be timed, and a GPU pads a step to a power of two.
    const bool isWorthTiming = count <= kernels::MaxDrafts || count == candidates.size() ||
                               std::has_single_bit(batch.size() + count);
    if (isWorthTiming && tokens / cost[count] > bestRate) {
      bestRate = tokens / cost[count];
      best = count;
    }
  }
  for (const Candidate &candidate : std::span(candidates).first(best))
    ++candidate.share->drafts;
}

bool DraftPolicy::choose(std::span<Share> batch) {
  if (!adapts) {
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
  shareByMerit(batch, drafts);
  return false;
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

void DraftPolicy::recordRound(std::span<const Share> batch, double seconds) {
  if (!adapts)
    return;
  int allDrafts = 0, allAccepted = 0;
  for (const Share &share : batch) {
    allDrafts += share.drafts;
    allAccepted += share.accepted;
  }
  const double cost =
      costs[int(batch.size())].recordRound(allDrafts, allAccepted == allDrafts, seconds);

  ByOutlook<double> gains{};
  for (const Share &share : batch) {
    auto &[hits, misses] = acceptanceOf(share);
    const double memory = share.drafts ? Memory : IdleMemory;
    hits = hits * memory + (share.drafts ? share.accepted : (1 - memory) / 2);
    misses = misses * memory + (share.drafts ? share.accepted < share.drafts : (1 - memory) / 2);
    gains[int(share.outlook)] +=
        share.accepted / double(batch.size()) - (cost - 1) * share.drafts / allDrafts;
  }
  for (const Outlook outlook : {Outlook::Weak, Outlook::Strong})
    if (settle(accountsOf(batch.size())[int(outlook)], gains[int(outlook)]))
      // What was seen before a rest says less about the text after it.
      for (const Share &share : batch) {
        auto &[hits, misses] = acceptances[share.sequence][int(outlook)];
        hits /= 2;
        misses /= 2;
      }
}

/// In a busy batch texts begin all the time, so only a lone sequence's rest ends with one.
void DraftPolicy::wake(Sequence sequence) {
  acceptances.erase(sequence);
  accountsOf(1) = {};
}

} // namespace mlxcel::engine
