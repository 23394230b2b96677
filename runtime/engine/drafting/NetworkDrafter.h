#pragma once

#include "runtime/engine/drafting/Backlog.h"
#include "runtime/engine/drafting/HeadChoice.h"

namespace mlxcel::engine {

/// Runs the drafter that was compiled with the model, as runtime/plan/Drafting.h describes. Each of
/// its steps serves all the sequences. Where the plan has rounds, the device makes the same steps
/// by itself, and these only begin a run of them.
///
/// A reused prefix may have rows that it never saw. They leave no hole in its cache: it numbers the
/// rows that it has, so to it the text merely lacks a passage.
class NetworkDrafter : public Drafter {
public:
  /// The engine's plan must have a drafter.
  explicit NetworkDrafter(Engine &engine);

  int mostDepth() const override;
  bool branches() const override { return proposalsBuffer >= 0; }
  Follower *follower() override { return &backlog; }
  std::vector<Guess> propose(std::span<const DraftRequest> requests) override;
  std::optional<DraftOrder> orderAhead(std::span<const DraftRequest> requests) override;
  void takeAhead(const DraftContext &context, int rows,
                 std::span<const kernels::Proposal> proposals) override;

private:
  /// A sequence whose guess is under way.
  struct Pending {
    DraftRequest request;
    Proposals *proposals;
  };

  Entry::Kind entryFor(std::span<const DraftRequest> requests);
  kernels::Draw drawOf(Sequence sequence, int draft) const;
  Proposals run(Entry::Kind entry, const Step &step);
  Step firstLinks(std::span<const Pending> pending);
  Step nextLinks(const Step &last, std::vector<Pending> &pending);
  void chain(Entry::Kind entry, std::vector<Pending> pending);
  void block(std::span<const Pending> pending);

  Engine &engine;
  DraftStyle style;
  Backlog backlog;
  int outputBuffer, proposalsBuffer;
  std::optional<HeadChoice> head; // If it has a cut one.
};

} // namespace mlxcel::engine
