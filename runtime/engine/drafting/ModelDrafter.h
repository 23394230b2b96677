#pragma once

#include "runtime/engine/drafting/Drafter.h"

namespace mlxcel::engine {

/// Guesses by decoding an ordinary, smaller model greedily. Deprecated.
class ModelDrafter : public SerialDrafter {
public:
  /// `small` needs one slot, the model's context, and decode programs for its drafts and one more.
  explicit ModelDrafter(std::unique_ptr<Engine> small);

  bool takesBatches() const override { return false; }
  Drafts guess(const DraftContext &context, int count) override;

private:
  void catchUp(std::span<const int32_t> tokens, int spareRows);

  std::unique_ptr<Engine> engine;
  Sequence sequence;
};

} // namespace mlxcel::engine
