#include "runtime/engine/PrefillPlan.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// With fewer rows a piece mostly waits for the weights.
constexpr int WorthwhileRows = 64;

} // namespace

PrefillPlan::PrefillPlan(const Prompt &prompt, int mostRows, bool cutsEveryMessage, int tailRows)
    : tokens(prompt.tokens), tailRows(tailRows),
      picturesEnd(prompt.pictures.empty() ? 0 : prompt.pictures.back().end()) {
  const int total = int(tokens.size()) - 1;
  const int leastRows = cutsEveryMessage ? 1 : WorthwhileRows;
  for (int position = 0; position < total; position = ends.back()) {
    const auto boundary = std::ranges::lower_bound(prompt.boundaries, position + leastRows);
    const int messageEnd = boundary == prompt.boundaries.end() ? total : *boundary;
    const int end = fitsTail(position) ? total : std::min({total, position + mostRows, messageEnd});
    const Picture *divided = wholePictureAround(prompt.pictures, end);
    ends.push_back(divided && divided->first > position ? divided->first : end);
  }
}

int PrefillPlan::tailStart(int cachedTokens) const {
  if (fitsTail(cachedTokens))
    return cachedTokens;
  return *std::ranges::find_if(ends, [&](int end) { return fitsTail(end); });
}

PrefillPiece PrefillPlan::pieceAt(int position) const {
  const int end = *std::ranges::upper_bound(ends, position);
  return {position, tokens.subspan(position, end - position)};
}

} // namespace mlxcel::engine
