// Sequences over an executor. No state is ever cleared: position 0 means an empty one, and going
// back only lowers counters.
#pragma once

#include "runtime/engine/Logprobs.h"
#include "runtime/engine/PrefillPlan.h"
#include "runtime/engine/Sampler.h"
#include "runtime/engine/TokenFilter.h"
#include "runtime/state/Budget.h"
#include "runtime/state/PageList.h"
#include "runtime/state/PrefixTree.h"

#include <deque>

namespace mlxcel::engine {

class Tower;

/// An open sequence's slot.
using Sequence = int;

/// What a sequence has read.
struct Transcript {
  std::vector<int32_t> tokens;
  /// Where its prefill pieces ended, for as long as nothing but whole pieces wrote it.
  std::vector<int> cuts;
};

/// One sequence's rows in a decode step: its newest token, after any tail or before any drafts.
struct StepInput {
  Sequence sequence = 0;
  std::span<const int32_t> tokens;
  // These two are the same in each of the sequence's steps.
  TokenFilter *filter = nullptr;
  std::optional<int> topLogprobs; // Asks for log-probabilities, with so many likely tokens.
  /// Leading rows whose next token is known. They get no mask and no log-probabilities.
  int knownRows = 0;
  /// Makes the rows a tree of drafts, as in `StepBuilder::branching`, which must be depth first.
  /// Only the path that the model agrees with is then appended.
  std::span<const int> parents;
};

/// The input's rows that stand, from its first that is not known. `sampled` are its own rows'
/// tokens.
std::vector<int> agreedPath(const StepInput &input, std::span<const int32_t> sampled);

struct RoundResult {
  std::vector<int32_t> sampled;
  const kernels::RoundReport *report; // Valid until the next call.
  bool wasPrepared;                   // If not, its time says nothing of later rounds'.
};

using LogitsVisitor = std::function<void(int position, std::span<const float> logits)>;

/// One thread at a time uses an engine.
class Engine {
public:
  /// The device, the plan and the checkpoints must outlive the engine. The context may be any size.
  /// With no `capacity.pages`, there are enough for every slot to fill it.
  Engine(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints,
         Capacity capacity, const state::CacheLimits &cache = {});

  /// `capacity` as the device is asked for it.
  static Capacity allocated(Capacity capacity);

  int context() const { return longest; }
  int slots() const { return capacity.slots; }
  int vocabulary() const { return vocabularySize; }
  /// The most rows that the plan's programs of this mode take.
  int mostRows(Mode mode) const { return compiled.mostRows(Entry::Kind::Generate, mode); }
  const Plan &plan() const { return compiled; }
  /// The narrowest that holds so many rows. An `Error` when there is none.
  const Program &program(Mode mode, int rows, Entry::Kind entry = Entry::Kind::Generate) const;
  bool takesFilters() const;
  bool takesTrees() const { return compiled.find(Entry::Kind::Settle, Mode::Move); }
  /// For drafters and profiles. A queued step is undone first, and a held piece is run.
  Executor &executor();
  /// Unlike `executor`, this leaves a step that is queued ahead alone.
  std::optional<ExpertLookups> expertLookups() const { return backEnd->expertLookups(); }
  state::PagePool &pagePool() { return pool; }
  state::SnapshotStore &snapshotStore() { return snapshots; }

  bool canOpen() const;
  /// An empty sequence that samples greedily.
  Sequence open();
  void close(Sequence sequence);
  /// No sequence that is opened from now on generates these. Ids outside the vocabulary never are.
  void suppress(std::span<const int32_t> tokens);
  /// Fails, naming the setting, unless `setSampler` would take it.
  void checkSampler(const Sampler &sampler) const;
  /// Presence and frequency penalties count the tokens from `promptLength` on.
  void setSampler(Sequence sequence, const Sampler &sampler, int promptLength);
  /// Fails unless each is in the vocabulary.
  void checkTokens(std::span<const int32_t> tokens) const;

  /// Gives a sequence the pages to grow to `length`, if that leaves `spare` for the others. Calls
  /// that append do this themselves, and fail where this returns false.
  bool reserve(Sequence sequence, int length, int spare = 0);
  void require(Sequence sequence, int length);
  /// Lets others have its pages' memory until its next `reserve`. It forgets nothing.
  void suspend(Sequence sequence) { states[sequence].pages.suspend(); }

  /// It must outlive the engine.
  void setTower(Tower &own) { tower = &own; }
  /// Those of the sequence's prompt, before any of it is read.
  void setPictures(Sequence sequence, std::vector<Picture> pictures);
  /// Has the tower encode those that a piece needs, which would otherwise happen as it is appended.
  /// A failure leaves the engine as it was.
  void encodePictures(Sequence sequence, int first, int end);

  PrefillPlan planPrefill(const Prompt &prompt) const;
  /// Takes the memory that a long piece needs beside its pages. A failure leaves the engine as it
  /// was.
  void makeRoomFor(const PrefillPiece &piece);
  /// Appends a piece, which starts at the sequence's length. It may return before the work is done.
  void prefill(Sequence sequence, const PrefillPiece &piece);
  /// Whether a piece and the step after it can share one pass over the weights.
  bool canJoin(int pieceRows, int stepRows) const;
  /// Appends a piece, but leaves its work to the next `step`, if that can join it, or to the next
  /// use of the executor. Until then, nothing may copy the sequence's state or let its pages go.
  void hold(Sequence sequence, const PrefillPiece &piece);
  void runHeldPiece();
  /// Prefills any number of tokens, and shows `visit` the logits after each.
  void score(Sequence sequence, std::span<const int32_t> tokens, const LogitsVisitor &visit);

  /// Appends each input's tokens, and gives the token sampled after each row, which is
  /// `kernels::InvalidToken` where the logits are broken. With `lookAhead`, the step that would
  /// follow on those tokens is queued before they are read. Any other next call undoes it.
  /// `between` may queue copies of this step's outputs, before that one overwrites them.
  std::vector<int32_t> step(std::span<const StepInput> inputs, bool lookAhead = false,
                            const std::function<void(Executor &)> &between = {});
  /// A step after which the drafter goes on by itself, in the same graph. It must have seen all
  /// earlier rows. None, and nothing is done, if the device cannot run this one.
  std::optional<RoundResult> round(std::span<const StepInput> inputs, DraftOrder order);
  bool hasQueuedStep() const { return !queued.empty(); }
  /// A row's logits in the last step, which must not have looked ahead. Valid until the next call.
  std::span<const float> logits(int row);
  /// Of the token sampled after a row of the last step, whose input asked for them.
  const TokenLogprobs &logprobs(int row) const { return stepLogprobs[row]; }

  const Transcript &transcript(Sequence sequence) const { return states[sequence].transcript; }
  const state::Cursor &cursor(Sequence sequence) const { return states[sequence].cursor; }
  std::span<const state::PageRef> pages(Sequence sequence) const {
    return states[sequence].pages.pages();
  }
  int length(Sequence sequence) const { return cursor(sequence).length; }
  /// Where its next rows go.
  StepBuilder::Start next(Sequence sequence) const;
  void setDrafted(Sequence sequence, int length);

  /// Whether the model has state that describes one moment only, and so cannot go far back.
  bool hasMomentaryState() const { return compiled.snapshotBytes(0) != 0; }
  void rewind(Sequence sequence, int length);
  /// Makes an empty sequence one that has read `read`, which `prefix` was found for.
  void restore(Sequence sequence, state::Prefix prefix, Transcript read);

private:
  struct SequenceState {
    SequenceState(state::PagePool &pool, Executor &executor, BufferRange table)
        : pages(pool, executor, table) {}

    bool isOpen = false;
    state::Cursor cursor;
    Transcript transcript;
    std::vector<Picture> pictures;
    state::PageList pages;
  };

  /// A row of the step that was queued ahead.
  struct QueuedRow {
    Sequence sequence;
    int32_t token;
  };

  /// Fails if the sampler is invalid, or has no room for them.
  Sampler withSuppressed(Sampler sampler) const;
  BufferRange slotOf(int buffer, Sequence sequence) const;
  void addSegment(StepBuilder &builder, Sequence sequence, std::span<const int32_t> tokens);
  void writeTokens(Sequence sequence, int first, std::span<const int32_t> tokens);
  void begin(Sequence sequence, int rowCount);
  void append(Sequence sequence, std::span<const int32_t> tokens);
  Step appendPiece(Mode mode, Sequence sequence, std::span<const int32_t> tokens);
  Step makePiece(Sequence sequence, std::span<const int32_t> tokens);
  void embedPictures(Sequence sequence, Step &piece);
  void dropEmbeddings(Sequence sequence);
  /// Gives the rows of the next piece to score.
  int prepareScoring(Sequence sequence, std::span<const int32_t> tokens, bool isFirstPiece);
  void submitPiece(Mode mode, const Step &piece);
  Step stepOf(std::span<const StepInput> inputs, bool withMasks);
  void appendAll(std::span<const StepInput> inputs);
  /// Gives the last row of each path that has state to move.
  std::vector<int> keepAgreedPaths(std::span<const StepInput> inputs,
                                   std::span<const int32_t> sampled, const Step &step);
  /// Submits the step together with the held piece, if there is one that it can join.
  bool tryJoining(const Step &step);
  bool isQueued(std::span<const StepInput> inputs) const;
  bool isReported(const StepInput &input) const;
  int likeliest(const StepInput &input) const;
  void takeLogprobs(std::span<const StepInput> inputs, std::span<const int32_t> sampled);
  bool prepareLookahead(std::span<const StepInput> inputs);
  void undoQueuedStep();
  void maskQueuedStep(std::span<const StepInput> inputs);

  const Plan &compiled;
  int longest;
  Capacity capacity;
  int vocabularySize, logitsBuffer, settingsBuffer, tokensBuffer;
  std::unique_ptr<Executor> backEnd;
  state::PagePool pool;
  state::SnapshotStore snapshots;
  Tower *tower = nullptr;
  bool looksAhead;
  bool cutsEveryMessage; // Cuts change a prompt's last bits, so a drafter has no say in them.
  int lateMasks = 0;
  std::vector<int32_t> suppressed;
  std::deque<SequenceState> states;
  std::vector<QueuedRow> queued;
  std::optional<Step> heldPiece;
  std::vector<float> hostLogits;
  std::vector<TokenLogprobs> stepLogprobs;
};

} // namespace mlxcel::engine
