// The generations that have a slot, and one round of work on them.
#pragma once

#include "runtime/engine/Decoder.h"
#include "runtime/engine/PrefillOrder.h"
#include "runtime/engine/PrefixCache.h"

#include <list>

namespace mlxcel::engine {

using Generations = std::list<Generation>;

class Batch {
public:
  Batch(Engine &engine, const SchedulerOptions &options);

  /// In the order of their admission. The caller takes those that are done out, and `release`s
  /// them.
  Generations running;
  /// In the order of their arrival.
  Generations waiting;

  /// Gives each running generation the pages for a round, and free slots to waiting ones.
  void makeRoom();
  /// Spends one budget of tokens: prefill pieces, and a decode step for tails and those that are
  /// ready.
  void runRound();
  void release(const Generation &generation);

private:
  int prefillLeft(const Generation &generation) const;
  bool isActive(const Generation &generation) const;
  bool reserve(const Generation &generation, int spare);
  void findPages(Generations::iterator generation);
  bool awaitsPrefill(const Generation &follower) const;
  Generations::iterator nextToAdmit();
  bool leavesLastSlot(const Generation &generation) const;
  void admit(Generations::iterator generation);
  bool isAtTail(const Generation &generation) const;
  PrefillPiece nextPiece(const Generation &generation) const;
  void publish(const Generation &generation, int from);
  void prefill(Generation &generation, const PrefillPiece &piece);
  void takePiece(Generation &generation, const PrefillPiece &piece);
  void runHeldPiece();
  void step(std::vector<Generation *> stepping, std::span<Generation *const> tails, bool isSteady);

  Engine &engine;
  PrefixCache prefixes;
  Decoder decoder;
  PrefillOrder order;
  int rowsAhead;                 // Past a sequence's length, that one round may write.
  std::vector<bool> isSuspended; // By slot.
  std::optional<HeldPiece> held; // Only within a round.
};

} // namespace mlxcel::engine
