#pragma once

#include "runtime/engine/drafting/Guess.h"

#include <functional>

namespace mlxcel::engine {

/// One sequence's rows in a step, as `StepInput` takes them. The first is its newest token.
struct DraftRows {
  std::vector<int32_t> tokens;
  std::vector<int> parents;
};

/// A guess with its equal paths merged, and its drafts in the order in which they deserve a row.
class DraftTree {
public:
  /// The chance that a node is right if its parent is.
  using Estimate = std::function<double(const Guess::Node &)>;

  /// Tokens outside the vocabulary are left out.
  DraftTree(const Guess &guess, int vocabulary, const Estimate &estimate);

  int size() const { return int(order.size()); }
  /// That the draft of this rank is accepted.
  double chance(int rank) const { return drafts[order[rank]].chance; }
  /// Ranks the drafter's own chain before all else.
  void preferMainChain();

  /// The first `count` drafts, depth first and the likeliest first. So the likeliest path keeps its
  /// state where it belongs, and a recurrence seldom has to go back.
  DraftRows rows(int32_t newest, int count) const;

private:
  struct Draft {
    int32_t token;
    int parent;
    double chance = 0;
    bool isOnMainChain = false;
  };

  void addChildren(int draft, int row, int count, DraftRows &rows) const;

  std::vector<Draft> drafts; // Each after its parent,
  std::vector<int> order;    // and here too.
};

} // namespace mlxcel::engine
