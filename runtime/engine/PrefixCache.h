// Finished sequences keep their slots, and then move to host memory, so that a later prompt
// computes only what is new.
#pragma once

#include "runtime/engine/Engine.h"
#include "runtime/engine/Scheduler.h"

#include <list>

namespace mlxcel {

class Generation;

class PrefixCache {
public:
  PrefixCache(Engine &engine, const PrefixCacheOptions &options);
  ~PrefixCache();

  bool canAcquire() const;
  /// A sequence that holds as much of this request's prompt as can be reused.
  Sequence acquire(const Generation &generation);
  /// Takes a snapshot if the sequence stands where a later prompt is likely to part from this one.
  void mark(const Generation &generation);
  void release(Sequence sequence, bool isSound);

private:
  /// By ascending length. A snapshot is shared by every sequence that was made from it.
  using Snapshots = std::vector<std::shared_ptr<const Snapshot>>;

  /// A sequence in a slot or in host memory.
  struct Entry {
    Sequence sequence = -1;
    std::optional<SavedPositions> saved;
    Snapshots snapshots;
    /// A prompt that shares this many tokens carries the conversation on, and may overwrite it.
    int core = 0;
    bool isBusy = false;
    uint64_t bytes = 0; // In host memory.
  };
  /// The least recently used first.
  using Entries = std::list<Entry>;

  struct Match {
    Entries::iterator entry;
    int shared = 0;                   // Leading tokens that are equal.
    int length = 0;                   // Of those, how many can be reused.
    const Snapshot *moment = nullptr; // Null when the slot's present state will do.
  };

  const History &historyOf(const Entry &entry) const;
  Match reach(Entries::iterator entry, int limit) const;
  Match match(Entries::iterator entry, const Generation &generation) const;
  std::optional<Match> bestMatch(const Generation &generation);
  void explain(const std::optional<Match> &best, const Generation &generation) const;
  Entries::iterator takeSlot(const std::optional<Match> &best);
  void reuse(Entry &slot, const Match &best);
  void save(const Entry &slot);
  void trimSaved();
  void trimSnapshots();

  Engine &engine;
  PrefixCacheOptions options;
  bool deterministic;
  Entries slots, saved;
};

} // namespace mlxcel
