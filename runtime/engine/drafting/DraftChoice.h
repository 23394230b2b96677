// From the drafting flags to the drafter that they mean.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"

#include <optional>

namespace mlxcel::engine {

struct DraftOptions {
  /// "none", "prompt-lookup" or one of `DraftKinds`. Empty takes `model`, else the checkpoint's own
  /// head.
  std::string kind = "none";
  std::string model;
  std::optional<int> most; // Proposals a round.
  bool adaptive = true;
  std::optional<bool> tree; // Unless said, trees are for `adaptive` to choose.

  bool allowsTrees() const { return tree.value_or(adaptive); }
};

/// The drafts of a chain unless more are asked for. A bundle need take no more, as 0.1.0's do not.
constexpr int UsualChainDrafts = 7;

struct DraftChoice {
  enum class Kind : uint8_t { None, PromptLookup, Network, SmallModel };

  Kind kind = Kind::None;
  int most = 0;
  std::string network;                    // `CompileOptions::drafter`.
  std::unique_ptr<Checkpoint> checkpoint; // If it has one of its own.

  /// What the model's plan is compiled from.
  std::vector<const Checkpoint *> checkpoints(const Checkpoint &model) const;
};

/// Fetches `options.model`, and notes what cannot be had or is deprecated.
DraftChoice chooseDrafter(const Checkpoint &model, const DraftOptions &options);

} // namespace mlxcel::engine
