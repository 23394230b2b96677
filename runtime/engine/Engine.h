// Sequences over an executor. No state is ever cleared: position 0 means an empty one, and going
// back only lowers counters.
#pragma once

#include "runtime/engine/PrefillPlan.h"
#include "runtime/engine/Sampler.h"
#include "runtime/engine/StateMemory.h"

namespace mlxcel {

/// An open sequence's slot.
using Sequence = int;

/// The counters that give a slot's bytes their meaning.
struct Cursor {
  int length = 0;
  int committed = 0; // Where the recurrent state stands. The positions after it are only logged.
  int furthest = 0;  // The greatest length reached, which decides what a ring has overwritten.
  int drafted = 0;   // The length of a drafter's own cache.
};

/// What a sequence has read.
struct History {
  std::vector<int32_t> tokens;
  /// Where its prefill pieces ended, for as long as nothing but whole pieces wrote it.
  std::vector<int> cuts;
};

/// A sequence's momentary state, in host memory.
struct Snapshot {
  Cursor cursor;
  Bytes bytes;
};

/// A sequence's positional state, in host memory.
struct SavedPositions {
  History history;
  std::vector<Bytes> buffers;
};

/// One sequence's rows in a decode step: its newest token, then any drafts.
struct StepInput {
  Sequence sequence = 0;
  std::span<const int32_t> tokens;
};

using LogitsVisitor = std::function<void(int position, std::span<const float> logits)>;

/// One thread at a time uses an engine.
class Engine {
public:
  /// The device, the plan and the checkpoints must outlive the engine. The context may be any size.
  Engine(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints,
         Capacity capacity);

  /// `capacity` with a whole number of cache blocks: what the device is asked for.
  static Capacity allocated(Capacity capacity);

  int context() const { return capacity.context; }
  int slots() const { return capacity.slots; }
  int vocabulary() const { return vocabularySize; }
  /// The most rows that the plan's programs of this mode take.
  int mostRows(Mode mode) const;
  const Plan &plan() const { return compiled; }
  /// For drafters and profiles. A queued step is undone first.
  Executor &executor();

  bool canOpen() const;
  /// An empty sequence that samples greedily.
  Sequence open();
  void close(Sequence sequence);
  /// Presence and frequency penalties count the tokens from `promptLength` on.
  void setSampler(Sequence sequence, const Sampler &sampler, int promptLength);
  /// Fails unless each is in the vocabulary.
  void checkTokens(std::span<const int32_t> tokens) const;

  PrefillPlan planPrefill(const Prompt &prompt) const;
  /// Appends a piece, which starts at the sequence's length. It may return before the work is done.
  void prefill(Sequence sequence, const PrefillPiece &piece);
  /// Prefills any number of tokens, and shows `visit` the logits after each.
  void score(Sequence sequence, std::span<const int32_t> tokens, const LogitsVisitor &visit);

  /// Appends each input's tokens, and gives the token sampled after each row, which is
  /// `kernels::InvalidToken` where the logits are broken. With `lookAhead`, the step that would
  /// follow on those tokens is queued before they are read. Any other next call undoes it.
  std::vector<int32_t> step(std::span<const StepInput> inputs, bool lookAhead = false);
  bool hasQueuedStep() const { return !queued.empty(); }
  /// A row's logits in the last step, which must not have looked ahead. Valid until the next call.
  std::span<const float> logits(int row);

  const History &history(Sequence sequence) const { return states[sequence].history; }
  const Cursor &cursor(Sequence sequence) const { return states[sequence].cursor; }
  int length(Sequence sequence) const { return cursor(sequence).length; }
  void setDrafted(Sequence sequence, int length) { states[sequence].cursor.drafted = length; }

  /// Always true of 0, and of any length within the last step.
  bool canRewind(const Cursor &from, int length) const;
  void rewind(Sequence sequence, int length);

  /// Whether going further back than `canRewind` allows needs a snapshot.
  bool needsSnapshots() const { return memory.momentaryBytes() != 0; }
  uint64_t savedBytes(int length) const;
  Snapshot snapshot(Sequence sequence);
  SavedPositions savePositions(Sequence sequence);
  /// Makes `sequence` the first `length` tokens of `source`, which may be itself. `moment` is a
  /// snapshot of the source that can be rewound to that length.
  void restore(Sequence sequence, Sequence source, const Snapshot &moment, int length);
  void restore(Sequence sequence, const SavedPositions &source, const Snapshot &moment, int length);

private:
  struct SequenceState {
    bool isOpen = false;
    Cursor cursor;
    History history;
  };

  const Program &program(Mode mode, int rows) const;
  void addRows(std::vector<Row> &rows, Sequence sequence, std::span<const int32_t> tokens) const;
  void begin(Sequence sequence, int rowCount);
  void append(Sequence sequence, std::span<const int32_t> tokens);
  void runPiece(Mode mode, Sequence sequence, std::span<const int32_t> tokens);
  bool isQueued(std::span<const StepInput> inputs) const;
  bool canLookAhead(std::span<const StepInput> inputs) const;
  void undoQueuedStep();
  void adopt(Sequence sequence, const History &history, const Snapshot &moment, int length);

  /// A row of the step that was queued ahead.
  struct QueuedRow {
    Sequence sequence;
    int32_t token;
  };

  const Plan &compiled;
  Capacity capacity;
  std::unique_ptr<Executor> backEnd;
  StateMemory memory;
  int vocabularySize, logitsBuffer, settingsBuffer, tokensBuffer;
  bool looksAhead;
  std::vector<SequenceState> states;
  std::vector<QueuedRow> queued;
  std::vector<float> hostLogits;
};

} // namespace mlxcel
