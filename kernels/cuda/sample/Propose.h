// A drafter's `Proposal`, made by the block that picked its token. A thread has one group.
#pragma once

#include "kernels/cuda/sample/Groups.h"

namespace mlxcel::kernels::sample {

/// By all threads. Only thread 0's `column` counts.
template <typename Shape, typename Tile>
MLXCEL_INLINE void propose(const Arguments &args, int row, int column) {
  // Scores above the draw's own are of tokens that a filter dropped. There are seldom more.
  constexpr int MostTaken = 2 * Proposal::Count;
  const Summary<Tile> &summary = Summary<Tile>::of(args, row);
  auto *shared = reinterpret_cast<Best *>(sharedMemory());
  const bool hasDraw = threadIdx.x == 0 && column != InvalidToken;
  const Best drawn =
      bestOfBlock(hasDraw ? Best{summary.tokens[column].score, column} : Best{}, shared);

  Proposal &proposal = operand<Proposal>(args, Shape::ProposalsOperand)[row];
  int rank = 0;
  const auto add = [&](Best best) {
    const bool exists = drawn.key && best.key > MinusInfinityKey;
    if (threadIdx.x == 0) {
      proposal.tokens[rank] =
          float(Shape::tokenOfColumn(args, row, exists ? best.token : InvalidToken));
      proposal.scores[rank] = exists ? valueOf(best.key) : 0;
    }
    ++rank;
  };
  add(drawn);

  Best own = transposed(threadIdx.x) < Tile::Groups ? summary.drawn[threadIdx.x] : Best{};
#pragma unroll 1
  for (int taken = 0; taken < MostTaken; ++taken) {
    const Best best = bestOfBlock(own, shared);
    if (best.follows(drawn))
      add(best);
    if (rank == Proposal::Count)
      return;
    // The warp that holds its group finds the next there.
    const u32 group = best.token / Tile::GroupSize, holder = transposed(group);
    if (warpIndex() != holder / 32)
      continue;
    Best next = {};
#pragma unroll
    for (int i = 0; i < Tile::GroupSize; i += 32) {
      const int token = group * Tile::GroupSize + i + laneIndex();
      if (const Best other{summary.tokens[token].score, token}; other.follows(best))
        next.offer(other.key, token);
    }
    next = next.ofWarp();
    own = threadIdx.x == holder ? next : own;
  }
  while (rank < Proposal::Count)
    add({});
}

} // namespace mlxcel::kernels::sample
