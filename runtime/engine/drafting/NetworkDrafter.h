#pragma once

#include "runtime/engine/drafting/Backlog.h"

namespace mlxcel::engine {

/// Runs the drafter that was compiled with the model, as runtime/plan/Drafting.h describes. Each of
/// its steps serves all the sequences.
///
/// A reused prefix may have rows that it never saw. They leave no hole in its cache: it numbers the
/// rows that it has, so to it the text merely lacks a passage.
class NetworkDrafter : public Drafter {
public:
  /// The engine's plan must have a drafter.
  explicit NetworkDrafter(Engine &engine);

  Follower *follower() override { return &backlog; }
  std::vector<Drafts> propose(std::span<const DraftRequest> requests) override;

private:
  /// A sequence whose guess is under way.
  struct Guess {
    DraftRequest request;
    Drafts *drafts;
  };

  const Program &submit(const Step &step);
  Step firstLinks(std::span<const Guess> guesses);
  Step nextLinks(const Step &last, std::vector<Guess> &guesses);
  void chain(std::vector<Guess> guesses);
  void block(std::span<const Guess> guesses);

  Engine &engine;
  DraftStyle style;
  Backlog backlog;
  int output;
};

} // namespace mlxcel::engine
