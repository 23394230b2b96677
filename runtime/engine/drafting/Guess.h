#pragma once

#include "kernels/common/Sampling.h"

#include <cstdint>
#include <span>
#include <vector>

namespace mlxcel::engine {

using Proposals = std::vector<kernels::Proposal>;

/// One with no runner-up.
kernels::Proposal onlyProposal(int32_t token);

/// All that a drafter offers for one sequence: a tree, of which the policy takes what pays. Two
/// sources may offer the same token.
struct Guess {
  /// How often each is right is measured apart.
  enum class Source : uint8_t { Main, RunnerUp, WeakCopy, StrongCopy };

  struct Node {
    int32_t token;
    int parent;       // An earlier node, or -1 after the newest token.
    float confidence; // That it is right if its parent is.
    Source source;
  };
  std::vector<Node> nodes;

  void addChain(std::span<const int32_t> tokens, Source source = Source::Main,
                float confidence = 1);

  /// Which of a drafter's runners-up join its draws.
  enum class Branches : uint8_t {
    None,
    Leaves,  // Each proposal depends on the draw before it.
    Lattice, // The proposals hold after any token.
  };
  /// Has a proposal for each depth.
  static Guess of(std::span<const kernels::Proposal> proposals, Branches branches);
};

} // namespace mlxcel::engine
