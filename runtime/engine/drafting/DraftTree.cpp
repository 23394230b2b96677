#include "runtime/engine/drafting/DraftTree.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace mlxcel::engine {

DraftTree::DraftTree(const Guess &guess, int vocabulary, const Estimate &estimate) {
  constexpr int LeftOut = -2;
  std::vector<int> draftOf; // For each node.
  for (const Guess::Node &node : guess.nodes) {
    const int parent = node.parent < 0 ? -1 : draftOf[node.parent];
    if (parent == LeftOut || node.token < 0 || node.token >= vocabulary) {
      draftOf.push_back(LeftOut);
      continue;
    }
    const auto isSame = [&](const Draft &other) {
      return other.parent == parent && other.token == node.token;
    };
    draftOf.push_back(int(std::ranges::find_if(drafts, isSame) - drafts.begin()));
    if (draftOf.back() == std::ssize(drafts))
      drafts.push_back({node.token, parent});
    Draft &draft = drafts[draftOf.back()];
    // Sources that agree are taken to err independently.
    draft.chance += (1 - draft.chance) * std::clamp(estimate(node), 0.0, 1.0);
    draft.isOnMainChain |=
        node.source == Guess::Source::Main && (parent < 0 || drafts[parent].isOnMainChain);
  }
  for (Draft &draft : drafts)
    draft.chance *= draft.parent < 0 ? 1 : drafts[draft.parent].chance;

  order.resize(drafts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int draft) { return std::pair(-drafts[draft].chance, draft); });
}

void DraftTree::preferMainChain() {
  std::ranges::sort(order, {}, [&](int draft) {
    return std::tuple(!drafts[draft].isOnMainChain, -drafts[draft].chance, draft);
  });
}

void DraftTree::addChildren(int draft, int row, int count, DraftRows &rows) const {
  for (const int child : std::span(order).first(count))
    if (drafts[child].parent == draft) {
      rows.tokens.push_back(drafts[child].token);
      rows.parents.push_back(row);
      addChildren(child, int(rows.tokens.size()) - 1, count, rows);
    }
}

DraftRows DraftTree::rows(int32_t newest, int count) const {
  DraftRows rows{{newest}, {-1}};
  addChildren(-1, 0, count, rows);
  return rows;
}

} // namespace mlxcel::engine
