// What the runtime hands to every kernel, on every target.
//
// Bundles hold kernels that were compiled against earlier versions of this file. So `Row` keeps
// its layout, `Arguments` grows only at its end, and the runtime takes each limit from the plan's
// `Contract` and not from here.
#pragma once

#include "kernels/common/State.h"

namespace mlxcel::kernels {

/// The most rows of a decode step, over all its sequences.
constexpr int MaxStepRows = 64;
static_assert(MaxSequenceRows <= MaxStepRows);
/// The most drafts of one sequence in a round.
constexpr int MaxDrafts = MaxSequenceRows - 1;
/// A drafter's cut head also scores the tokens that are among so many of the latest.
constexpr int RecentTokens = 8192;
constexpr int MaxOperands = 40;
/// An operand of floats holds an integer of 64 bits as this many of 16, the lowest first.
constexpr int IntegerLimbs = 4;

/// One token in flight. It repeats what it needs of its segment, so that one load has it all.
struct Row {
  int token;    // Negative in a picture, whose embeddings are given.
  int slot;     // The sequence's state. Negative for padding, which must write no state.
  int position; // In its sequence.
  int first;    // The position of its segment's first row.
  int end;      // Attention sees positions below this: `position + 1` unless it sees a whole block.
  int pending;  // Logged positions just before `first` that the recurrent state has yet to take.
  u16 ticket;   // Numbers the step. The sampler writes `sampled[ticket % Tickets][row]`.
  u8 masked;    // Not 0 if the row has a mask on `Arguments::masks`.
  u8 logprobs;  // How many entries of its `LogprobReport` the host wants.
  u32 bypassed; // The earlier rows of its segment that it does not follow: see Tree.h.
};

/// A window is counted back from here. A picture's row, which only a piece has, may see to the
/// picture's end and still keeps its own window.
constexpr int windowEnd(const Row &row) { return row.token < 0 ? row.position + 1 : row.end; }

/// One sequence's part of a step: adjacent rows, which are a chain or a tree from `position`.
struct Segment {
  int slot, firstRow, rows, position, pending;
};

/// Where RoPE takes a row to be. For text all the axes are equal.
struct RopePosition {
  static constexpr int Axes = 3;
  int axis[Axes];
};

/// What a drafter's row knows of the draw that it tries to foresee.
struct Draw {
  int position; // Of the model's row that will make it.
  int known;    // How many of the slot's tokens are settled.
};

constexpr int Tickets = 4;
/// Sampled in place of a token when the logits hold a NaN, or nothing finite.
constexpr int InvalidToken = -1;

struct MaskBoard;
struct RoundBoard;
struct RoundReport;

/// Which step of a round is to be made next: see Round.h.
struct RoundTurn {
  enum Kind : int { Settle, Path, Link, Block, Report } kind;
  int link; // How many of each sequence's drafts are made by now.
};

/// What a GPU's sampler tells the host beside a row's token: that token's log-probability, and then
/// those of the likeliest, in order. They are of the model's own logits.
struct LogprobReport {
  static constexpr int MostLikeliest = 20;
  struct Entry {
    int token;
    float logprob;
  } entries[1 + MostLikeliest];
};

struct Arguments {
  Row *rows;
  int rowCount;                // Padding included, of which prefill has none.
  int context;                 // The most positions of a sequence: a multiple of `CacheBlock`.
  void *scratch;               // Lives from a kernel's first phase to its last.
  u32 *counters;               // `CounterCount` words. Zero before each launch, and left so.
  int (*sampled)[MaxStepRows]; // Memory that the host reads.
  void *operand[MaxOperands];

  const int *pages;            // [slot][context / CacheBlock]: the page that holds each block.
  Segment *segments;           // `rowCount` of them. Those past the last have no rows.
  RopePosition *ropePositions; // For each row.
  Draw *draws;                 // For each row. Only a drafter's kernels read it.
  MaskBoard *masks;            // In the host's memory.
  bool isPrefill;              // On the CPU, where one module serves every mode.
  LogprobReport (*logprobs)[MaxStepRows]; // As `sampled`, and written before it.

  // Only for the kernel that steers a round.
  RoundBoard *round;
  RoundReport *report; // In the host's memory.
  RoundTurn turn;
};

constexpr int CounterCount = 1024;
/// On a GPU a mailbox follows the counters, under the same rule. Blocks of one launch pass results
/// through it: any word but zero has arrived.
constexpr int MailboxWordsPerRow = 1 << 19;

template <typename T>
MLXCEL_INLINE T *operand(const Arguments &args, int index) {
  return static_cast<T *>(__builtin_assume_aligned(args.operand[index], 16));
}

} // namespace mlxcel::kernels
