// Decides what goes into the prefix tree, and what a request takes from it.
#pragma once

#include "runtime/engine/Generation.h"
#include "runtime/engine/Scheduler.h"

namespace mlxcel::engine {

class PrefixCache {
public:
  PrefixCache(Engine &engine, const PrefixCacheOptions &options);

  /// A new sequence that holds as much of this request's prompt as can be reused.
  Sequence acquire(const Generation &generation);

  /// How far `leader` must have read for `follower` to take over what their prompts share. 0 when
  /// that is too little to wait for.
  int sharedPrefill(const Generation &leader, const Generation &follower) const;

  /// Offers the prompt's first `length` tokens to later requests. Call it after each piece, and
  /// after the tail. Its state can still go back to `from`, and `isAwaited` says that one of them
  /// parts from it between the two.
  void publish(const Generation &generation, int from, int length, bool isAwaited);

  /// Closes the sequence, and keeps its text unless it has failed.
  void release(const Generation &generation);

private:
  std::vector<state::Symbol> symbolsOf(std::span<const int32_t> tokens, std::span<const int> cuts,
                                       int tailStart) const;
  bool isLikelyFork(const Generation &generation, int length) const;
  void insert(const Generation &generation, int length, bool withSnapshot);
  void explain(const state::Prefix &prefix, const Generation &generation) const;

  Engine &engine;
  PrefixCacheOptions options;
  /// Only state that the very pieces of a cold run wrote has a cold run's bits.
  bool deterministic;
  state::PrefixTree tree;
  /// For each slot, the last cut of its prompt before that parts from the texts in the tree.
  std::vector<int> partings;
};

} // namespace mlxcel::engine
