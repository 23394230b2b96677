#pragma once

#include "runtime/engine/Engine.h"

namespace mlxcel::engine {

struct DraftContext {
  Sequence sequence = 0;
  /// All that the model has read of the sequence, then the one token that comes next.
  std::span<const int32_t> tokens;
  /// How many of those were rows of the model's last run, whose hidden states are
  /// still in the plan's exchange buffers. 0 when something else has run since.
  int freshRows = 0;
  int firstFreshRow = 0; // Its place in that run.
};

/// What a drafter expects of its next guess. Acceptance is measured apart for each.
enum class Outlook : uint8_t { None, Weak, Strong };

/// Guesses the next tokens. The model checks each, so a guess changes the speed and never the text.
/// A drafter is not shown every row: it is left out while drafting does not pay, and in batches.
class Drafter {
public:
  virtual ~Drafter() = default;

  /// Must be cheap: it is asked before every step.
  virtual Outlook outlook(const DraftContext &) const { return Outlook::Strong; }
  /// Takes in the fresh rows, when no guess is wanted.
  virtual void follow(const DraftContext &) {}
  /// Takes in the fresh rows, and gives up to `count` tokens.
  virtual std::vector<int32_t> propose(const DraftContext &context, int count) = 0;
};

} // namespace mlxcel::engine
