// Makes a model fit a GPU that it outgrows, by moving as little as it can to the CPU.
#pragma once

#include "runtime/plan/CompileOptions.h"
#include "runtime/state/Budget.h"

namespace mlxcel::engine {

/// Each way of moving weights says what it chose.
struct Fitting {
  CompileOptions &options;
  Plan &plan;
  /// Replaces the plan with one for the options as they are by then.
  std::function<void()> replan;
  state::MemoryWishes wishes;
  state::MemoryOffer offer; // Its `requiredBytes` must follow the plan.
  bool isBundled = false;   // Then another plan may not be had, so one that runs at all is kept.

  /// The longest pieces of a prompt are worth less than room for the context, or for any weight.
  void shortenPieces() const;
  /// The experts of whole layers go first, and then MLPs.
  void moveLayers() const;
  /// Gives a plan's expert cache all the memory that is spare, or drops it if all experts fit.
  void fillExpertCache() const;

private:
  /// With room for the context that was asked for, or else for so many tokens.
  uint64_t required(int context) const;
  void moveUntilRoomFor(int context, int &layers, int (*more)(const Plan &, int, uint64_t)) const;
};

} // namespace mlxcel::engine
