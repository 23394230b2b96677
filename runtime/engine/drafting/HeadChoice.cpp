#include "runtime/engine/drafting/HeadChoice.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// A text is judged by so many of its latest tokens.
constexpr size_t JudgedTokens = 64;
/// Losing this share of the drafts costs a round about what the cut head saves it.
constexpr double BearableLoss = 0.08;
/// The share of its weight that a guess keeps with each later one.
constexpr double Memory = 0.9;

} // namespace

bool HeadChoice::isLacking(std::span<const int32_t> tokens, size_t position) const {
  const std::span recent =
      tokens.first(position).last(std::min<size_t>(position, kernels::RecentTokens));
  return tokens[position] >= cut &&
         std::find(recent.rbegin(), recent.rend(), tokens[position]) == recent.rend();
}

bool HeadChoice::takesCut(std::span<const DraftRequest> requests) {
  size_t judged = 0, lacking = 0;
  for (const DraftRequest &request : requests) {
    const std::span tokens = request.context.tokens;
    for (size_t back = std::min(JudgedTokens, tokens.size()); back > 0; --back, ++judged)
      lacking += isLacking(tokens, tokens.size() - back);
  }
  return isCut = hitRate * double(lacking) <= BearableLoss * double(judged);
}

void HeadChoice::noteGuess(const DraftContext &context, int32_t token) {
  const std::span tokens = context.tokens;
  const auto [last, isFirst] = lastGuesses.try_emplace(context.sequence);
  const auto [position, guessed] = std::exchange(last->second, {tokens.size(), token});
  if (!isFirst && position < tokens.size() && !(isCut && isLacking(tokens, position)))
    hitRate += (1 - Memory) * ((guessed == tokens[position]) - hitRate);
}

} // namespace mlxcel::engine
