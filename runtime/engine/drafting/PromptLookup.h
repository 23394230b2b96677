#pragma once

#include "runtime/engine/drafting/Drafter.h"

namespace mlxcel::engine {

/// Finds the longest earlier occurrence of the sequence's ending, and guesses what followed it.
class PromptLookup : public Drafter {
public:
  Outlook outlook(const DraftContext &context) const override;
  std::vector<int32_t> propose(const DraftContext &context, int count) override;
};

} // namespace mlxcel::engine
