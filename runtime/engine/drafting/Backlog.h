#pragma once

#include "runtime/engine/drafting/Drafter.h"
#include "runtime/plan/Drafting.h"

namespace mlxcel::engine {

/// The hidden states that a compiled drafter has yet to read. Reading them after each plain step
/// would cost a pass, and the lookahead. So one copy a step keeps them on the device, and they are
/// read when a guess is wanted or room runs out.
///
/// They lie in the upper half of the drafter's input, and its programs use the lower. A Borrowed
/// drafter needs only the last step's, which stay where they are.
class Backlog final : public Follower {
public:
  Backlog(Engine &engine, DraftStyle style);

  void followPiece(const DraftContext &context, int rows) override;
  bool hasRoom(int rows) const override { return !hasCache || end + rows <= 2 * halfRows; }
  void makeRoom() override;
  void keepStep(Executor &executor, int firstRow, int rows) override;
  void followRows(const DraftContext &context, std::span<const int> rows) override;
  void catchUp(Sequence sequence) override { leave(sequence, 0); }
  void forget(Sequence sequence) override;

  /// What a round proposed after a sequence's newest token. Any further row outdates it.
  Proposals &ahead(Sequence sequence) { return proposals[sequence]; }

  /// The model has run a step that it was not shown.
  void dropLastStep();

  int rowsOf(Sequence sequence) const { return int(waiting[sequence].size()); }
  /// Adds a sequence's oldest rows to the drafter's cache, until at most so many are left.
  void leave(Sequence sequence, int rows);
  /// Makes a sequence's oldest rows the drafter's input from `inputRow` on, and forgets them. Gives
  /// the token after each.
  std::vector<int32_t> take(Sequence sequence, int rows, int inputRow);
  /// Copies rows of an exchange buffer to the drafter's input.
  void feed(int buffer, int firstRow, int rows, int inputRow);

private:
  struct WaitingRow {
    int place;
    int32_t nextToken;
  };

  void remember(Sequence sequence, std::span<const int32_t> nextTokens);

  Engine &engine;
  bool hasCache;
  int hidden, input;
  uint64_t rowBytes;
  int halfRows;
  int lastStep = 0, end; // Places of the rows that it keeps.
  // By slot.
  std::vector<std::vector<WaitingRow>> waiting;
  std::vector<Proposals> proposals;
};

} // namespace mlxcel::engine
