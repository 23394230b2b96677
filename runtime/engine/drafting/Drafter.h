#pragma once

#include "runtime/engine/Engine.h"

namespace mlxcel::engine {

struct DraftContext {
  Sequence sequence = 0;
  /// All that the model has read of the sequence, then the one token that comes next.
  std::span<const int32_t> tokens;
};

struct DraftRequest {
  DraftContext context;
  int count = 1; // The most tokens to guess.
};

using Drafts = std::vector<int32_t>;

/// What a drafter expects of its next guess. Acceptance is measured apart for each.
enum class Outlook : uint8_t { None, Weak, Strong };

/// The side of a drafter that reads the model's hidden states. It is shown every row that stands,
/// whether or not anything is being drafted. The rows shown are always a context's last.
class Follower {
public:
  virtual ~Follower() = default;

  /// A piece of so many rows was the model's last run.
  virtual void followPiece(const DraftContext &context, int rows) = 0;

  /// Whether it can keep so many more rows of decode steps. If not, call `makeRoom`.
  virtual bool hasRoom(int rows) const = 0;
  virtual void makeRoom() = 0;
  /// A decode step is the executor's last work. Its hidden states begin at `firstRow`.
  virtual void keepStep(Executor &executor, int firstRow, int rows) = 0;
  /// These rows of that step stand. This leaves the device alone, and so a queued step too.
  virtual void followRows(const DraftContext &context, int firstRow, int rows) = 0;

  /// Does the work that it has put off for a sequence, whose pages are about to leave it.
  virtual void catchUp(Sequence sequence) = 0;
  virtual void forget(Sequence sequence) = 0;
};

/// Guesses the next tokens. The model checks each, so a guess changes the speed and never the text.
class Drafter {
public:
  virtual ~Drafter() = default;

  /// Must be cheap: it is asked before every step.
  virtual Outlook outlook(const DraftContext &) const { return Outlook::Strong; }
  virtual bool takesBatches() const { return true; }
  /// None if it needs only the tokens.
  virtual Follower *follower() { return nullptr; }
  /// For each request. Their counts, and a row more for each, fit one decode step.
  virtual std::vector<Drafts> propose(std::span<const DraftRequest> requests) = 0;
};

/// One that gains nothing from having several requests at once.
class SerialDrafter : public Drafter {
public:
  virtual Drafts guess(const DraftContext &context, int count) = 0;

  std::vector<Drafts> propose(std::span<const DraftRequest> requests) final {
    std::vector<Drafts> drafts;
    for (const auto &[context, count] : requests)
      drafts.push_back(guess(context, count));
    return drafts;
  }
};

} // namespace mlxcel::engine
