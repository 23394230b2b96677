#pragma once

#include "runtime/engine/Generation.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/engine/drafting/DraftPolicy.h"

namespace mlxcel::engine {

/// A piece that the engine holds for the next step.
struct HeldPiece {
  Generation *generation;
  PrefillPiece piece;
};

/// Takes generations one step further: together, or one alone with drafts.
class Decoder {
public:
  Decoder(Engine &engine, const SchedulerOptions &options);

  /// Runs all that each has yet to read: its newest token, or its prompt's tail. Those that do not
  /// fit the first step follow in further ones. `isSteady` says that nothing else will run before
  /// the next call.
  void step(std::span<Generation *const> batch, bool isSteady);
  /// Whether one step takes them all, and can share its pass with the piece.
  bool canJoin(const HeldPiece &held, std::span<Generation *const> batch) const;
  /// Runs such a step, and shows the drafter the piece. Its generation must be in the batch.
  void stepWith(const HeldPiece &held, std::span<Generation *const> batch);
  /// Shows the drafter a piece that was just prefilled.
  void follow(const Generation &generation, const PrefillPiece &piece);
  /// Call it when a generation starts.
  void restart();

private:
  std::span<const int32_t> unread(const Generation &generation) const;
  void takeTail(Generation &generation, int firstRow, int knownRows, int pieceRows);
  void stepTogether(std::span<Generation *const> batch, bool mayLookAhead,
                    const HeldPiece *held = nullptr);
  void stepAlone(Generation &generation);
  int verify(Generation &generation, std::span<const int32_t> drafts);

  Engine &engine;
  Drafter *drafter;
  DraftPolicy policy;
  // Of the one generation that ran last.
  int freshRows = 0, firstFreshRow = 0;
};

} // namespace mlxcel::engine
