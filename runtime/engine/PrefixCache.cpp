#include "runtime/engine/PrefixCache.h"

#include "runtime/engine/Generation.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"
#include "runtime/support/Memory.h"

#include <algorithm>

namespace mlxcel {
namespace {

/// Fewer tokens are computed again about as fast as they are copied out and back.
constexpr int LeastSavedTokens = 32;
/// Every request is compared with each.
constexpr size_t MostSavedPrefixes = 64;
constexpr size_t MostSnapshotsPerSlot = 8;

template <typename T>
int sharedLength(const std::vector<T> &a, const std::vector<T> &b) {
  return int(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

/// The prompt's own log-probabilities need the logits of the token before each.
int reuseLimit(const Generation &generation) {
  const int all = generation.prefillPlan.length();
  return std::min(all, generation.request.scoreFrom.value_or(all + 1) - 1);
}

/// Other conversations share the system message, a retry edits the last message, and the next turn
/// may rewrite the reply. Raw text has only its last pieces to go by.
bool isLikelyFork(const Generation &generation, int length) {
  const auto isAmongLastTwo = [&](const std::vector<int32_t> &positions) {
    return positions.end() - std::ranges::find(positions, length) <= 2 &&
           std::ranges::binary_search(positions, length);
  };
  const std::vector<int32_t> &boundaries = generation.request.prompt.boundaries;
  if (generation.request.scoreFrom)
    return length == reuseLimit(generation);
  if (boundaries.empty())
    return isAmongLastTwo(generation.prefillPlan.cuts());
  return length == boundaries.front() || isAmongLastTwo(boundaries);
}

} // namespace

uint64_t defaultCacheRam(const cpu::Machine &machine) {
  return std::min<uint64_t>(4'000'000'000, machine.withinMemoryLimit(availableMemory()) / 4);
}

PrefixCache::PrefixCache(Engine &engine, const PrefixCacheOptions &options)
    : engine(engine), options(options),
      deterministic(environmentFlag("MLXCEL_SDPA_DETERMINISTIC")) {}

PrefixCache::~PrefixCache() {
  for (const Entry &slot : slots)
    engine.close(slot.sequence);
}

bool PrefixCache::canAcquire() const {
  return engine.canOpen() || !std::ranges::all_of(slots, &Entry::isBusy);
}

const History &PrefixCache::historyOf(const Entry &entry) const {
  return entry.saved ? entry.saved->history : engine.history(entry.sequence);
}

/// The greatest length up to `limit` to which this entry's state can be brought.
PrefixCache::Match PrefixCache::reach(Entries::iterator entry, int limit) const {
  Match best{entry};
  const auto consider = [&](const Cursor &cursor, const Snapshot *moment) {
    const int length = std::min(limit, cursor.length);
    if (length > best.length && engine.canRewind(cursor, length))
      best = {.entry = entry, .length = length, .moment = moment};
  };
  if (!entry->saved)
    consider(engine.cursor(entry->sequence), nullptr);
  for (const auto &snapshot : entry->snapshots)
    consider(snapshot->cursor, snapshot.get());
  return best;
}

PrefixCache::Match PrefixCache::match(Entries::iterator entry, const Generation &generation) const {
  const History &history = historyOf(*entry);
  const int shared = std::min(sharedLength(history.tokens, generation.request.prompt.tokens),
                              reuseLimit(generation));
  Match found = reach(entry, shared);
  if (deterministic) {
    // Only state that the very pieces of a cold run wrote has a cold run's bits.
    int cuts = sharedLength(history.cuts, generation.prefillPlan.cuts());
    for (; cuts > 0; --cuts) {
      const int cut = history.cuts[cuts - 1];
      found = reach(entry, std::min(cut, shared));
      if (found.length == cut)
        break;
    }
    if (cuts == 0)
      found = {entry};
  }
  found.shared = shared;
  return found;
}

std::optional<PrefixCache::Match> PrefixCache::bestMatch(const Generation &generation) {
  // On a tie, an idle slot of the same conversation needs no copy.
  const auto rank = [](const Match &match) {
    const Entry &entry = *match.entry;
    return std::tuple(match.length, !entry.isBusy && match.shared >= entry.core, !entry.saved,
                      match.shared);
  };
  std::optional<Match> best;
  for (Entries *entries : {&slots, &saved})
    for (auto entry = entries->begin(); entry != entries->end(); ++entry)
      if (const Match found = match(entry, generation); !best || rank(found) > rank(*best))
        best = found;
  return best;
}

void PrefixCache::explain(const std::optional<Match> &best, const Generation &generation) const {
  if (best && best->length >= std::min(best->entry->core, reuseLimit(generation)))
    return;
  std::string reason;
  if (!best)
    reason = "nothing is cached yet";
  else if (best->length < best->shared)
    reason = fmt::format("{} match, but {}", best->shared,
                         deterministic ? "MLXCEL_SDPA_DETERMINISTIC allows only a cold run's cuts"
                                       : "the state has no later snapshot");
  else
    reason = fmt::format("it parts there from the closest cached sequence, of {} tokens",
                         historyOf(*best->entry).tokens.size());
  note("prefix cache: reused {} of a prompt's {} tokens: {}", best ? best->length : 0,
       generation.request.prompt.tokens.size(), reason);
}

PrefixCache::Entries::iterator PrefixCache::takeSlot(const std::optional<Match> &best) {
  if (best && !best->entry->saved && !best->entry->isBusy && best->shared >= best->entry->core)
    return best->entry;
  if (engine.canOpen())
    return slots.insert(slots.end(), {.sequence = engine.open()});
  const auto oldest = std::ranges::find(slots, false, &Entry::isBusy);
  save(*oldest);
  return oldest;
}

void PrefixCache::reuse(Entry &slot, const Match &best) {
  const Entry &source = *best.entry;
  if (source.saved)
    engine.restore(slot.sequence, *source.saved, *best.moment, best.length);
  else if (best.moment)
    engine.restore(slot.sequence, source.sequence, *best.moment, best.length);
  else if (&source != &slot)
    engine.restore(slot.sequence, source.sequence, engine.snapshot(source.sequence), best.length);
  else
    engine.rewind(slot.sequence, best.length);

  slot.snapshots = source.snapshots;
  std::erase_if(slot.snapshots, [&](const auto &snapshot) {
    return snapshot->cursor.length > best.length || snapshot->bytes.empty();
  });
}

Sequence PrefixCache::acquire(const Generation &generation) {
  if (!options.enabled)
    return engine.open();
  const std::optional<Match> best = bestMatch(generation);
  if (options.logsMisses)
    explain(best, generation);

  const auto slot = takeSlot(best);
  if (best && best->length > 0) {
    reuse(*slot, *best);
    if (best->entry->saved && best->shared >= best->entry->core)
      saved.erase(best->entry);
  } else {
    engine.rewind(slot->sequence, 0);
    slot->snapshots.clear();
  }
  trimSaved();

  const Prompt &prompt = generation.request.prompt;
  slot->core =
      prompt.boundaries.empty() ? int(prompt.tokens.size() + 1) / 2 : prompt.boundaries.back();
  slot->isBusy = true;
  return slot->sequence;
}

void PrefixCache::save(const Entry &slot) {
  const int length = engine.length(slot.sequence);
  uint64_t bytes = engine.savedBytes(length);
  if (length < LeastSavedTokens || bytes > options.cacheRam)
    return;

  Snapshots snapshots{std::make_shared<Snapshot>(engine.snapshot(slot.sequence))};
  for (auto older = slot.snapshots.rbegin(); older != slot.snapshots.rend(); ++older)
    if (bytes + (*older)->bytes.size() <= options.cacheRam) {
      bytes += (*older)->bytes.size();
      snapshots.insert(snapshots.begin(), *older);
    }
  saved.push_back({.saved = engine.savePositions(slot.sequence),
                   .snapshots = std::move(snapshots),
                   .core = slot.core,
                   .bytes = bytes});
}

void PrefixCache::trimSaved() {
  uint64_t bytes = 0;
  for (const Entry &entry : saved)
    bytes += entry.bytes;
  while (bytes > options.cacheRam || saved.size() > MostSavedPrefixes) {
    // Many short side requests must not push out one long conversation.
    const auto victim =
        bytes > options.cacheRam
            ? saved.begin()
            : std::min_element(saved.begin(), std::next(saved.begin(), MostSavedPrefixes / 2),
                               [](auto &a, auto &b) { return a.bytes < b.bytes; });
    bytes -= victim->bytes;
    saved.erase(victim);
  }
}

void PrefixCache::mark(const Generation &generation) {
  const Sequence sequence = *generation.sequence();
  const int length = engine.length(sequence);
  if (!options.enabled || !engine.needsSnapshots() || length == 0 ||
      !isLikelyFork(generation, length))
    return;
  Snapshots &snapshots = std::ranges::find(slots, sequence, &Entry::sequence)->snapshots;
  if (!snapshots.empty() && snapshots.back()->cursor.length == length)
    return;
  snapshots.push_back(std::make_shared<Snapshot>(engine.snapshot(sequence)));
  trimSnapshots();
}

void PrefixCache::trimSnapshots() {
  const auto count = [](const Entry &slot) { return slot.snapshots.size(); };
  for (;;) {
    uint64_t bytes = 0;
    for (const Entry &slot : slots)
      for (const auto &snapshot : slot.snapshots)
        bytes += snapshot->bytes.size();
    Snapshots &most = std::ranges::max_element(slots, {}, count)->snapshots;
    if (most.size() <= (bytes > options.snapshotRam ? 1 : MostSnapshotsPerSlot))
      return;

    // Keeps the newest, then the oldest, and otherwise drops the one whose neighbours are closest.
    const auto gap = [&](size_t at) {
      return most[at + 1]->cursor.length - most[at - 1]->cursor.length;
    };
    size_t victim = most.size() > 2 ? 1 : 0;
    for (size_t at = 2; at + 1 < most.size(); ++at)
      if (gap(at) < gap(victim))
        victim = at;
    most.erase(most.begin() + victim);
  }
}

void PrefixCache::release(Sequence sequence, bool isSound) {
  const auto slot = std::ranges::find(slots, sequence, &Entry::sequence);
  if (slot != slots.end() && isSound && engine.length(sequence) > 0) {
    slot->isBusy = false;
    slot->core =
        std::min(slot->core, engine.length(sequence)); // Its prefill may have been cut off.
    slots.splice(slots.end(), slots, slot);
    return;
  }
  if (slot != slots.end())
    slots.erase(slot);
  engine.close(sequence);
}

} // namespace mlxcel
