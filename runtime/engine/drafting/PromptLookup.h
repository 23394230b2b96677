#pragma once

#include "runtime/engine/drafting/Drafter.h"

namespace mlxcel::engine {

/// Finds the longest earlier occurrence of the sequence's ending, and guesses what followed it.
class PromptLookup : public SerialDrafter {
public:
  Outlook outlook(const DraftContext &context) const override;
  Drafts guess(const DraftContext &context, int count) override;
};

/// Adds the same to another drafter's guess.
void addCopy(std::span<const int32_t> tokens, int count, Guess &guess);

} // namespace mlxcel::engine
