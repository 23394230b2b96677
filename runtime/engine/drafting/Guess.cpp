#include "runtime/engine/drafting/Guess.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace mlxcel::engine {
namespace {

using kernels::Proposal;

/// No tree that pays is wider at one depth.
constexpr size_t MostSiblings = 8;

std::array<float, Proposal::Count> chancesOf(const Proposal &proposal) {
  std::array<float, Proposal::Count> chances{};
  float total = 0;
  for (int rank = 0; rank < Proposal::Count; ++rank)
    if (const float gap = proposal.scores[rank] - proposal.scores[0];
        proposal.tokens[rank] != kernels::InvalidToken && !std::isnan(gap))
      total += chances[rank] = std::exp(std::min(gap, 0.0F));
  for (float &chance : chances)
    chance /= std::max(total, 1.0F);
  return chances;
}

} // namespace

Proposal onlyProposal(int32_t token) {
  Proposal proposal{};
  std::ranges::fill(proposal.tokens, kernels::InvalidToken);
  proposal.tokens[0] = float(token);
  return proposal;
}

void Guess::addChain(std::span<const int32_t> tokens, Source source, float confidence) {
  for (int parent = -1; const int32_t token : tokens) {
    nodes.push_back({token, parent, confidence, source});
    parent = int(nodes.size()) - 1;
  }
}

Guess Guess::of(std::span<const Proposal> proposals, Branches branches) {
  struct Path {
    Node last;
    float chance = 1;
    int index = -1; // Of `last`, once it is in the guess.
  };
  Guess guess;
  std::vector<Path> parents(1);
  for (const Proposal &proposal : proposals) {
    const auto chances = chancesOf(proposal);
    std::vector<Path> paths;
    for (const Path &parent : parents)
      for (int rank = 0; rank < (branches == Branches::None ? 1 : Proposal::Count); ++rank)
        if (chances[rank] > 0)
          paths.push_back({{int32_t(proposal.tokens[rank]), parent.index, chances[rank],
                            rank ? Source::RunnerUp : Source::Main},
                           parent.chance * chances[rank]});
    std::ranges::sort(paths, {}, [](const Path &path) {
      return std::tuple(-path.chance, path.last.source, path.last.parent);
    });
    paths.resize(std::min(paths.size(), MostSiblings));
    for (Path &path : paths) {
      path.index = int(guess.nodes.size());
      guess.nodes.push_back(path.last);
    }
    if (branches != Branches::Lattice && !paths.empty())
      paths.resize(1);
    parents = std::move(paths);
  }
  return guess;
}

} // namespace mlxcel::engine
