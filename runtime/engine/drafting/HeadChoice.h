#pragma once

#include "runtime/engine/drafting/Drafter.h"

#include <map>

namespace mlxcel::engine {

/// Chooses between a drafter's cut head and its whole one. The cut head loses the tokens that it
/// lacks and that the drafter would have guessed. Where those are many, as in Chinese, it rests.
class HeadChoice {
public:
  /// The cut head knows the tokens below `cut`, and those that came lately.
  explicit HeadChoice(int64_t cut) : cut(cut) {}

  /// For the next guesses of these sequences.
  bool takesCut(std::span<const DraftRequest> requests);
  /// `token` is the first of a guess. It is judged when the text has moved on.
  void noteGuess(const DraftContext &context, int32_t token);

private:
  struct FirstToken {
    size_t position;
    int32_t token;
  };

  bool isLacking(std::span<const int32_t> tokens, size_t position) const;

  int64_t cut;
  bool isCut = false;
  double hitRate = 0.8; // Among the tokens that the head in use could give.
  std::map<Sequence, FirstToken> lastGuesses;
};

} // namespace mlxcel::engine
