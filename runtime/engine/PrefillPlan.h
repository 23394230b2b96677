#pragma once

#include "runtime/engine/vision/Picture.h"

#include <cstdint>
#include <span>
#include <vector>

namespace mlxcel::engine {

struct Prompt {
  std::vector<int32_t> tokens;
  /// Ascending counts of tokens at which a chat's messages begin. Empty for raw text.
  std::vector<int32_t> boundaries;
  std::vector<Picture> pictures; // In order, and before the last token.
};

/// Consecutive rows of one sequence, prefilled in one pass over the weights.
struct PrefillPiece {
  int first = 0;
  std::span<const int32_t> tokens;

  int end() const { return first + int(tokens.size()); }
};

/// Cuts a prompt into pieces. The last token is left out: the decode step runs it, and samples.
/// Where the last piece and that token fit one segment they are a tail, and that step runs both.
///
/// Prefill's rounding may depend on a piece's size, so the cuts depend on the prompt alone, and a
/// longer conversation keeps the cuts of its earlier messages.
class PrefillPlan {
public:
  /// The prompt must outlive the plan. State that cannot be rewound is saved between messages,
  /// which needs `cutsEveryMessage`; otherwise short messages share a piece.
  PrefillPlan(const Prompt &prompt, int mostRows, bool cutsEveryMessage, int tailRows = 1);

  /// Where each piece ends.
  const std::vector<int> &cuts() const { return ends; }
  int length() const { return ends.empty() ? 0 : ends.back(); }
  /// Where the decode step takes over, if `cachedTokens` need no reading. `length()` with no tail.
  int tailStart(int cachedTokens = 0) const;
  /// From `position`, which is below `length()`, to the next cut.
  PrefillPiece pieceAt(int position) const;

private:
  bool fitsTail(int position) const {
    return position >= picturesEnd && int(tokens.size()) - position <= tailRows;
  }

  std::span<const int32_t> tokens;
  int tailRows;
  int picturesEnd; // Only a piece takes embeddings.
  std::vector<int> ends;
};

} // namespace mlxcel::engine
