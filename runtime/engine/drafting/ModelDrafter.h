#pragma once

#include "runtime/engine/drafting/Drafter.h"

namespace mlxcel::engine {

/// Guesses by decoding an ordinary, smaller model with the request's sampler. Deprecated.
class ModelDrafter : public Drafter {
public:
  /// `small` needs one slot, the model's context, and decode programs for its drafts and one more.
  explicit ModelDrafter(std::unique_ptr<Engine> small);

  bool takesBatches() const override { return false; }
  bool branches() const override { return true; }
  std::vector<Guess> propose(std::span<const DraftRequest> requests) override;

private:
  void catchUp(std::span<const int32_t> tokens, int spareRows);
  Proposals decode(const DraftRequest &request);

  std::unique_ptr<Engine> engine;
  Sequence sequence;
};

} // namespace mlxcel::engine
