#include "runtime/engine/PrefixCache.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// Fewer tokens are computed sooner than another request is waited for.
constexpr int LeastAwaitedTokens = 32;

/// The prompt's own log-probabilities need the logits of the token before each.
int reuseLimit(const Generation &generation) {
  const int all = generation.prefillPlan.length();
  return std::min(all, generation.request.scoreFrom.value_or(all + 1) - 1);
}

int lastCutUpTo(std::span<const int> cuts, int length) {
  const auto after = std::ranges::upper_bound(cuts, length);
  return after == cuts.begin() ? 0 : after[-1];
}

template <typename T>
std::span<const T> commonStart(const std::vector<T> &one, const std::vector<T> &other) {
  return {one.begin(), std::ranges::mismatch(one, other).in1};
}

size_t sharedTokens(const Prompt &one, const Prompt &other) {
  const std::span shared = commonStart(one.tokens, other.tokens);
  if (one.pictures.empty() && other.pictures.empty())
    return shared.size();
  return commonStart(identitiesOf(shared, one.pictures), identitiesOf(shared, other.pictures))
      .size();
}

} // namespace

PrefixCache::PrefixCache(Engine &engine, const PrefixCacheOptions &options)
    : engine(engine), options(options), deterministic(environmentFlag("MLXCEL_SDPA_DETERMINISTIC")),
      tree(engine.plan(), engine.pagePool(), engine.snapshotStore()), partings(engine.slots()) {}

/// A position's rounding may depend on all of its piece. So where bits must be equal, its symbol
/// has a hash of that piece above its token. The same tokens round differently as a tail.
std::vector<state::Symbol> PrefixCache::symbolsOf(std::span<const int32_t> tokens,
                                                  std::span<const int> cuts, int tailStart) const {
  if (!deterministic)
    return {tokens.begin(), tokens.end()};
  std::vector<state::Symbol> symbols;
  for (const size_t cut : cuts) {
    if (cut > tokens.size())
      break;
    const std::span piece = tokens.first(cut).subspan(symbols.size());
    uint64_t hash = std::hash<std::string_view>()(
        {reinterpret_cast<const char *>(piece.data()), piece.size_bytes()});
    if (std::ssize(symbols) == tailStart)
      hash = ~hash;
    for (const int32_t token : piece)
      symbols.push_back(hash << 32 | uint32_t(token));
  }
  return symbols;
}

Sequence PrefixCache::acquire(const Generation &generation) {
  const Sequence sequence = engine.open();
  if (!options.enabled)
    return sequence;
  const std::span tokens =
      std::span(generation.request.prompt.tokens).first(reuseLimit(generation));
  const std::vector<int> &cuts = generation.prefillPlan.cuts();
  const std::vector text = symbolsOf(identitiesOf(tokens, generation.request.prompt.pictures), cuts,
                                     generation.prefillPlan.tailStart());
  state::Prefix prefix = tree.find(text);
  // The tree forgets by the page, and the rest of a piece would round differently by itself.
  if (const int whole = lastCutUpTo(cuts, prefix.length); deterministic && whole < prefix.length)
    prefix = tree.find(std::span(text).first(whole));
  if (options.logsMisses)
    explain(prefix, generation);

  const int length = prefix.length;
  partings[sequence] = lastCutUpTo(cuts, prefix.shared);
  engine.restore(sequence, std::move(prefix),
                 {{tokens.begin(), tokens.begin() + length},
                  {cuts.begin(), std::ranges::upper_bound(cuts, length)}});
  return sequence;
}

void PrefixCache::explain(const state::Prefix &prefix, const Generation &generation) const {
  // A later turn should reuse all but the last reply and the message after it.
  const Prompt &prompt = generation.request.prompt;
  const int expected = prompt.boundaries.empty()      ? int(prompt.tokens.size()) / 2
                       : prompt.boundaries.size() > 2 ? prompt.boundaries.end()[-3]
                                                      : 0;
  if (!tree.empty() && prefix.length >= std::min(expected, reuseLimit(generation)))
    return;
  const std::string reason =
      tree.empty() ? "nothing is cached yet"
      : prefix.length < prefix.shared
          ? fmt::format("{} match, but the state has no later snapshot", prefix.shared)
      : deterministic
          ? "its next piece is new, and MLXCEL_SDPA_DETERMINISTIC allows only whole pieces"
          : "it parts there from the closest cached sequence";
  note("prefix cache: reused {} of a prompt's {} tokens: {}", prefix.length, prompt.tokens.size(),
       reason);
}

int PrefixCache::sharedPrefill(const Generation &leader, const Generation &follower) const {
  if (!options.enabled)
    return 0;
  const std::vector<int> &cuts = leader.prefillPlan.cuts();
  int length = std::min({int(sharedTokens(leader.request.prompt, follower.request.prompt)),
                         leader.prefillPlan.length(), reuseLimit(follower)});
  if (deterministic)
    length = lastCutUpTo(commonStart(cuts, follower.prefillPlan.cuts()), length);
  else if (engine.snapshotStore().isNeeded())
    length = lastCutUpTo(cuts, length);
  const bool isAll = length == follower.prefillPlan.length();
  return isAll || length - leader.cachedTokens() >= LeastAwaitedTokens ? length : 0;
}

/// Other conversations share the system message, a retry edits the last message, and the next turn
/// may rewrite the reply. Raw text has only its last pieces to go by. And where two texts have
/// parted, a third may.
bool PrefixCache::isLikelyFork(const Generation &generation, int length) const {
  const auto isAmongLastTwo = [&](const std::vector<int32_t> &positions) {
    return positions.end() - std::ranges::find(positions, length) <= 2 &&
           std::ranges::binary_search(positions, length);
  };
  const std::vector<int32_t> &boundaries = generation.request.prompt.boundaries;
  if (generation.request.scoreFrom)
    return length == reuseLimit(generation);
  if (length == partings[*generation.sequence()])
    return true;
  if (boundaries.empty())
    return isAmongLastTwo(generation.prefillPlan.cuts());
  return length == boundaries.front() || isAmongLastTwo(boundaries);
}

void PrefixCache::insert(const Generation &generation, int length, bool withSnapshot) {
  const Sequence sequence = *generation.sequence();
  const Transcript &read = engine.transcript(sequence);
  const PrefillPlan &plan = generation.prefillPlan;
  std::vector<int> cuts = read.cuts;
  // To the engine a tail is decode rows like any others, so it notes no cut.
  if (lastCutUpTo(cuts, length) == plan.tailStart())
    cuts.push_back(plan.length());
  const std::vector<state::Symbol> text = symbolsOf(
      identitiesOf(std::span(read.tokens).first(length), generation.request.prompt.pictures), cuts,
      plan.tailStart());
  const state::Cursor &cursor = engine.cursor(sequence);
  state::SnapshotStore &store = engine.snapshotStore();
  withSnapshot &=
      store.isNeeded() && !text.empty() && cursor.canRewind(engine.plan(), int(text.size()));
  tree.insert(text, engine.pages(sequence), withSnapshot ? store.take(sequence, cursor) : nullptr);
}

void PrefixCache::publish(const Generation &generation, int from, int length, bool isAwaited) {
  if (!options.enabled)
    return;
  // State goes back within a decode step, so one snapshot serves every fork in a tail.
  bool hasFork = false;
  for (int at = from; at <= length; ++at)
    hasFork = hasFork || isLikelyFork(generation, at);
  insert(generation, length, isAwaited || (engine.hasMomentaryState() && hasFork));
}

void PrefixCache::release(const Generation &generation) {
  const Sequence sequence = *generation.sequence();
  if (options.enabled && !generation.hasFailed())
    insert(generation, engine.length(sequence), true);
  engine.close(sequence);
}

} // namespace mlxcel::engine
