// Makes the next step of a round (kernels/common/Round.h). A block makes one row. No turn keeps
// anything for a later one: each finds the accepted path again.
//
// Drafter: Width, of a hidden state; HasCache; IsBlock, and then its MaskToken. The operands are
// the model's hidden states, and the drafter's input, output and proposals.
#pragma once

#include "kernels/common/Round.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

/// The rows of a sequence that the model agreed with. Every lane of a warp takes part in each call.
class AcceptedPath {
public:
  MLXCEL_INLINE AcceptedPath(const RoundBoard &board, const RoundOrders::Sequence &sequence)
      : firstRow(sequence.firstRow) {
    const bool hasRow = laneIndex() < sequence.rows;
    const int row = firstRow + (hasRow ? laneIndex() : 0);
    const Row own = board.orders.rows[row];
    sampled = board.sampled[board.orders.ticket][row];
    const int parent = hasRow ? laneIndex() - rowsBack(own, 1) : -1;
    for (int last = 0;;) {
      const int wanted = __shfl_sync(AllLanes, sampled, last);
      const u32 children = __ballot_sync(AllLanes, parent == last && own.token == wanted);
      if (!children)
        break;
      last = math::lowestOne(children);
      members |= 1U << last;
    }
  }

  MLXCEL_INLINE int length() const { return math::countOnes(members); }

  /// In the step that was verified.
  MLXCEL_INLINE int row(int depth) const {
    u32 rest = members;
    while (depth-- > 0)
      rest &= rest - 1;
    return firstRow + math::lowestOne(rest);
  }

  /// The token that the model gave after that row, as one that can be looked up.
  MLXCEL_INLINE int made(int depth) const {
    const int token = __shfl_sync(AllLanes, sampled, row(depth) - firstRow);
    return token == InvalidToken ? 0 : token;
  }

private:
  int firstRow, sampled;
  u32 members = 1;
};

template <typename Drafter>
class Steer {
  enum Operand { Hidden, Input, Output, Proposals };

public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    waitForPredecessor();
    const RoundOrders &orders = args.round->orders;
    const RoundTurn turn = args.turn;
    if (blockIdx.x == 0 && threadIdx.x == 0 && turn.link == 0 && turn.kind != RoundTurn::Block)
      args.round->verifiedAt = nanoseconds();

    const int row = blockIdx.x, last = orders.sequences - 1;
    int sequence = turn.kind == RoundTurn::Block ? row / (orders.depth + 1) : row;
    if (turn.kind == RoundTurn::Path)
      for (sequence = 0; sequence < last && orders.sequence[sequence + 1].pathRow <= row;)
        ++sequence;
    if (sequence > last)
      return turn.kind == RoundTurn::Report ? void() : pad(args);

    const Steer steer(args, sequence);
    switch (turn.kind) {
    case RoundTurn::Settle:
      return steer.settle();
    case RoundTurn::Path:
      return steer.followPath(row - steer.own.pathRow);
    case RoundTurn::Link:
      return steer.link(turn.link);
    case RoundTurn::Block:
      return steer.fillBlock(row % (orders.depth + 1));
    case RoundTurn::Report:
      return steer.report();
    }
  }

private:
  MLXCEL_INLINE Steer(const Arguments &args, int sequence)
      : args(args), orders(args.round->orders), sequence(sequence), own(orders.sequence[sequence]),
        path(*args.round, own), slot(orders.rows[own.firstRow].slot),
        start(orders.rows[own.firstRow].position), length(start + path.length()) {}

  static MLXCEL_INLINE void pad(const Arguments &args) {
    if (threadIdx.x == 0)
      args.rows[blockIdx.x] = {.slot = -1, .end = 1};
  }

  /// `foreseen` is the position of the model's row whose token this one guesses.
  MLXCEL_INLINE void place(int token, int position, int first, int end, int foreseen) const {
    if (threadIdx.x != 0)
      return;
    args.rows[blockIdx.x] = {token, slot, position, first, end, 0, u16(orders.ticket + 1)};
    args.ropePositions[blockIdx.x] = {{position, position, position}};
    args.draws[blockIdx.x] = {foreseen, length};
  }

  MLXCEL_INLINE void feed(Operand from, int row) const {
    const float *source = operand<float>(args, from) + u64(row) * Drafter::Width;
    float *target = operand<float>(args, Input) + u64(blockIdx.x) * Drafter::Width;
#pragma unroll 8
    for (int column = threadIdx.x; column < Drafter::Width; column += blockDim.x)
      target[column] = source[column];
  }

  MLXCEL_INLINE void settle() const {
    if (threadIdx.x == 0)
      args.rows[blockIdx.x] = orders.rows[path.row(path.length() - 1)];
  }

  MLXCEL_INLINE void followPath(int depth) const {
    if (depth >= path.length())
      return pad(args);
    const int position = own.drafted + depth;
    place(path.made(depth), position, own.drafted, position + 1, start + depth + 1);
    feed(Hidden, path.row(depth));
  }

  /// The row of the last step that gave the `drafts`th.
  MLXCEL_INLINE int rowOfDraft(int drafts) const {
    return Drafter::HasCache && drafts == 1 ? own.pathRow + path.length() - 1 : sequence;
  }

  MLXCEL_INLINE Proposal publish(int depth, int row) const {
    const Proposal proposal = operand<Proposal>(args, Proposals)[row];
    if (threadIdx.x == 0)
      args.report->proposals[sequence][depth] = proposal;
    return proposal;
  }

  MLXCEL_INLINE void link(int drafts) const {
    const int leaf = path.length() - 1, source = drafts ? rowOfDraft(drafts) : path.row(leaf);
    const int token = drafts ? int(publish(drafts - 1, source).tokens[0]) : path.made(leaf);
    const int position = Drafter::HasCache ? own.drafted + leaf + drafts : length;
    place(token == InvalidToken ? 0 : token, position, position, position + Drafter::HasCache,
          length + drafts);
    feed(drafts ? Output : Hidden, source);
  }

  MLXCEL_INLINE void fillBlock(int index) const {
    const int anchor = path.made(path.length() - 1), first = own.drafted + path.length();
    place(index ? Drafter::MaskToken : anchor, first + index, first, first + orders.depth + 1,
          length + index - 1);
  }

  MLXCEL_INLINE void report() const {
    if (threadIdx.x != 0)
      return;
    if constexpr (Drafter::IsBlock)
      for (int depth = 0; depth < orders.depth; ++depth)
        publish(depth, sequence * (orders.depth + 1) + depth + 1);
    else
      publish(orders.depth - 1, rowOfDraft(orders.depth));
    if (sequence == 0)
      args.report->draftingNanoseconds = nanoseconds() - args.round->verifiedAt;
    __threadfence_system();
    for (int row = own.firstRow; row < own.firstRow + own.rows; ++row)
      args.sampled[orders.ticket][row] = args.round->sampled[orders.ticket][row];
  }

  const Arguments &args;
  const RoundOrders &orders;
  const int sequence;
  const RoundOrders::Sequence own;
  const AcceptedPath path;
  const int slot, start, length; // The sequence's, before the step and after it.
};

} // namespace mlxcel::kernels
