#pragma once

#include "runtime/engine/Engine.h"
#include "runtime/engine/Request.h"
#include "runtime/engine/drafting/Guess.h"

namespace mlxcel::engine {

struct DraftContext {
  Sequence sequence = 0;
  /// All that the model has read of the sequence, then the one token that comes next.
  std::span<const int32_t> tokens;
  const Request *request =
      nullptr; // For a drafter with a sampler of its own. Without, it is greedy.
};

struct DraftRequest {
  DraftContext context;
  int depth = 1; // How many tokens ahead to guess. At 0, only what is ready is wanted.
  bool mayBranch = false;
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
  virtual void followRows(const DraftContext &context, std::span<const int> rows) = 0;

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
  virtual int mostDepth() const { return kernels::MaxDrafts; }
  /// Whether its guesses are trees, where a request allows that.
  virtual bool branches() const { return false; }
  /// None if it needs only the tokens.
  virtual Follower *follower() { return nullptr; }
  /// For each request. Their depths, and a row more for each, fit one decode step.
  virtual std::vector<Guess> propose(std::span<const DraftRequest> requests) = 0;

  /// What to add to the step of these sequences, if the device can then make their next guesses.
  virtual std::optional<DraftOrder> orderAhead(std::span<const DraftRequest>) { return {}; }
  /// After such a round, in place of `Follower::followRows`: the context's last `rows` stand.
  virtual void takeAhead(const DraftContext &, int /*rows*/, std::span<const kernels::Proposal>) {}
};

/// One that guesses a chain, and gains nothing from having several requests at once.
class SerialDrafter : public Drafter {
public:
  virtual Drafts guess(const DraftContext &context, int count) = 0;

  std::vector<Guess> propose(std::span<const DraftRequest> requests) final {
    std::vector<Guess> guesses(requests.size());
    for (size_t index = 0; index < requests.size(); ++index)
      if (const DraftRequest &request = requests[index]; request.depth > 0)
        guesses[index].addChain(guess(request.context, request.depth));
    return guesses;
  }
};

} // namespace mlxcel::engine
