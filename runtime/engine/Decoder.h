#pragma once

#include "runtime/engine/Generation.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/engine/drafting/DraftPolicy.h"

namespace mlxcel::engine {

/// Takes generations one step further: together, or one alone with drafts.
class Decoder {
public:
  Decoder(Engine &engine, const SchedulerOptions &options);

  /// `isSteady` says that nothing else will run before the next step.
  void step(std::span<Generation *const> batch, bool isSteady);
  /// Shows the drafter a piece that was just prefilled.
  void follow(const Generation &generation, const PrefillPiece &piece);
  /// Call it when a generation starts.
  void restart();

private:
  void stepTogether(std::span<Generation *const> batch, bool mayLookAhead);
  void stepAlone(Generation &generation);
  int verify(Generation &generation, std::span<const int32_t> drafts);

  Engine &engine;
  Drafter *drafter;
  DraftPolicy policy;
  int freshRows = 0; // Of the one generation that ran last.
};

} // namespace mlxcel::engine
