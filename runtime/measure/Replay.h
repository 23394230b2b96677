#pragma once

#include "runtime/engine/drafting/Drafter.h"

#include <random>

namespace mlxcel {

/// Has a drafter do all its work, and then makes each of its drafts right with a stated chance.
/// With random weights that gives the speed which a trained drafter of that acceptance would.
class ReplayingDrafter final : public engine::Drafter {
public:
  /// `texts` are the prompts with their replies, and all of the prompts differ.
  ReplayingDrafter(Drafter &drafter, std::vector<std::vector<int32_t>> texts, double acceptance)
      : drafter(drafter), texts(std::move(texts)), acceptance(acceptance) {}

  engine::Outlook outlook(const engine::DraftContext &context) const override {
    return drafter.outlook(context);
  }
  bool takesBatches() const override { return drafter.takesBatches(); }
  int mostDepth() const override { return drafter.mostDepth(); }
  bool branches() const override { return drafter.branches(); }
  engine::Follower *follower() override { return drafter.follower(); }
  std::vector<engine::Guess> propose(std::span<const engine::DraftRequest> requests) override;
  std::optional<DraftOrder> orderAhead(std::span<const engine::DraftRequest> requests) override {
    return drafter.orderAhead(requests);
  }
  void takeAhead(const engine::DraftContext &context, int rows,
                 std::span<const kernels::Proposal> proposals) override {
    drafter.takeAhead(context, rows, proposals);
  }

private:
  Drafter &drafter;
  std::vector<std::vector<int32_t>> texts;
  double acceptance;
  std::mt19937 random{1};
};

} // namespace mlxcel
