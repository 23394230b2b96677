// What the runtime hands to every kernel, on every target.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels {

constexpr int MaxDecodeRows = 8;
constexpr int MaxOperands = 40;

/// Caches grow in blocks of this many positions, and a context is a whole number of them.
constexpr int CacheBlock = 64;

/// Conv histories and recurrence logs are rings of this many positions. A step reads at most
/// `MaxDecodeRows` entries behind its first row and writes at most as many, so they never meet.
constexpr int HistoryRing = 2 * MaxDecodeRows;

/// One token in flight. The rows of a slot are adjacent and have consecutive positions.
struct Row {
  int token;
  int slot;     // The sequence's state. Negative for padding, which must write no state.
  int position; // Both the cache index and the RoPE position.
  int first;    // The position of this slot's first row in the step.
  int end;      // Attention sees positions below this: `position + 1` unless a drafter says more.
  int pending;  // Logged positions just before `first` that the recurrent state has yet to take.
  int ticket;   // Numbers the step. The sampler writes `sampled[ticket % Tickets][row]`.
  int unused;
};

constexpr int Tickets = 4;
/// Sampled in place of a token when the logits hold a NaN, or nothing finite.
constexpr int InvalidToken = -1;

struct Arguments {
  Row *rows;
  int rowCount;                  // Padding included. Prefill has no padding, and one slot.
  int context;                   // Positions a slot: a multiple of `CacheBlock`.
  void *scratch;                 // Lives from a kernel's first phase to its last.
  u32 *counters;                 // `CounterCount` words. Zero before each launch, and left so.
  int (*sampled)[MaxDecodeRows]; // Memory that the host reads.
  void *operand[MaxOperands];
};

constexpr int CounterCount = 1024;
/// On a GPU this many more words follow the counters, under the same rule. Blocks of one launch
/// pass results through them: any word but zero has arrived.
constexpr int MailboxWords = 1 << 22;

template <typename T>
MLXCEL_INLINE T *operand(const Arguments &args, int index) {
  return static_cast<T *>(__builtin_assume_aligned(args.operand[index], 16));
}

} // namespace mlxcel::kernels
