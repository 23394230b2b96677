#include "runtime/engine/drafting/PromptLookup.h"

namespace mlxcel::engine {
namespace {

constexpr int WeakMatch = 2;
constexpr int StrongMatch = 4;
/// Until the policy has measured them.
constexpr float WeakConfidence = 0.3F, StrongConfidence = 0.8F;
/// A longer match predicts no better, and the bound keeps the search linear.
constexpr int LongestMatch = 16;

struct Occurrence {
  int end = 0;
  int length = 0;
};

/// The latest of the longest.
Occurrence findEnding(std::span<const int32_t> tokens) {
  const int size = int(tokens.size());
  Occurrence best;
  for (int end = size - 1; end > 0 && best.length < LongestMatch; --end) {
    int length = 0;
    while (length < std::min(end, LongestMatch) &&
           tokens[end - 1 - length] == tokens[size - 1 - length])
      ++length;
    if (length > best.length)
      best = {end, length};
  }
  return best;
}

Drafts continuation(std::span<const int32_t> tokens, Occurrence found, int count) {
  if (found.length < WeakMatch)
    return {};
  // Where the occurrence runs into the ending itself, the text is taken to go round again.
  const std::span cycle = tokens.subspan(found.end);
  Drafts drafts(count);
  for (int index = 0; index < count; ++index)
    drafts[index] = cycle[index % cycle.size()];
  return drafts;
}

} // namespace

Outlook PromptLookup::outlook(const DraftContext &context) const {
  const int length = findEnding(context.tokens).length;
  if (length >= StrongMatch)
    return Outlook::Strong;
  return length >= WeakMatch ? Outlook::Weak : Outlook::None;
}

Drafts PromptLookup::guess(const DraftContext &context, int count) {
  return continuation(context.tokens, findEnding(context.tokens), count);
}

void addCopy(std::span<const int32_t> tokens, int count, Guess &guess) {
  const Occurrence found = findEnding(tokens);
  const bool isStrong = found.length >= StrongMatch;
  guess.addChain(continuation(tokens, found, count),
                 isStrong ? Guess::Source::StrongCopy : Guess::Source::WeakCopy,
                 isStrong ? StrongConfidence : WeakConfidence);
}

} // namespace mlxcel::engine
