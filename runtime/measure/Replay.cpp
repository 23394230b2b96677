#include "runtime/measure/Replay.h"

#include <algorithm>

namespace mlxcel {

using engine::Guess;

std::vector<Guess> ReplayingDrafter::propose(std::span<const engine::DraftRequest> requests) {
  std::vector<Guess> guesses = drafter.propose(requests);
  for (size_t index = 0; index < requests.size(); ++index) {
    const std::span known = requests[index].context.tokens;
    const auto text = std::ranges::find_if(texts, [&](const std::vector<int32_t> &each) {
      return std::ranges::mismatch(known, each).in1 == known.end();
    });
    if (text == texts.end())
      fail("drafting changed the text");

    // Only the drafter's own chain may be right, so that the acceptance is the stated one.
    std::vector<size_t> positions;
    for (Guess::Node &node : guesses[index].nodes) {
      const size_t position = node.parent < 0 ? known.size() : positions[node.parent] + 1;
      positions.push_back(position);
      const bool isMain = node.source == Guess::Source::Main;
      node.confidence = isMain ? 1 : node.confidence;
      if (position >= text->size())
        continue;
      if (const int32_t right = (*text)[position];
          isMain && std::bernoulli_distribution(acceptance)(random))
        node.token = right;
      else if (node.token == right)
        node.token = right ? right - 1 : 1;
    }
  }
  return guesses;
}

} // namespace mlxcel
