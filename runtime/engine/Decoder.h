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

/// Takes generations one step further, with drafts or without.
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
  /// Call it when a generation starts, or resumes.
  void begin(const Generation &generation);
  /// Call these before its pages leave it. The second does not use the device, and so cannot fail.
  void suspend(const Generation &generation);
  void release(const Generation &generation);

private:
  using Share = DraftPolicy::Share;

  /// What one step does besides reading each generation's tokens.
  struct Extras {
    bool mayLookAhead = false;
    const HeldPiece *held = nullptr;
    std::span<const DraftRows> drafts; // For each, in place of its newest token.
    std::optional<DraftOrder> ahead;
  };

  int mostRows() const { return engine.mostRows(Mode::Decode); }
  std::span<const int32_t> unread(const Generation &generation) const;
  bool mayDraft(std::span<Generation *const> batch) const;
  void takeTail(Generation &generation, int firstRow, int knownRows);
  std::vector<int> takeReply(Generation &generation, const StepInput &input, int firstRow,
                             std::span<const int32_t> sampled);
  void catchUpWhereDue(std::span<Generation *const> batch);
  /// Gives the round that it was, if it drafted ahead.
  std::optional<RoundResult> stepTogether(std::span<Generation *const> batch, const Extras &extras);
  /// False, with no step run, if there are no drafts after all.
  bool verifyDrafts(std::span<Generation *const> batch, std::span<Share> shares);
  void stepDrafting(std::span<Generation *const> batch);

  Engine &engine;
  Drafter *drafter;
  Follower *follower;
  bool makesTrees;
  DraftPolicy policy;
};

} // namespace mlxcel::engine
