#include "runtime/ranks/Followers.h"

namespace mlxcel::ranks {
namespace {

class LeadingExecutor final : public Executor {
public:
  LeadingExecutor(std::unique_ptr<Executor> own, const Plan &plan, Followers &followers)
      : own(std::move(own)), plan(plan), followers(followers) {}

  void submit(const Program &program, const Step &step) override {
    const auto watch = followers.start(Order::Submit, indexOf(program), step);
    own->submit(program, step);
  }

  void submitJoint(const JointProgram &program, const Step &piece, const Step &step) override {
    const auto watch = followers.start(Order::SubmitJoint, piece, step);
    own->submitJoint(program, piece, step);
  }

  bool submitRound(const Round &round, const Step &step) override {
    std::vector<StageOrder> stages;
    stages.reserve(round.stages.size());
    for (const auto &[program, rows, turn, link] : round.stages)
      stages.push_back({indexOf(*program), rows, turn, link});
    const auto watch = followers.start(Order::SubmitRound, stages, round.orders, step);
    return own->submitRound(round, step);
  }

  void submitAdvanced(const Program &program) override {
    const auto watch = followers.start(Order::SubmitAdvanced, indexOf(program));
    own->submitAdvanced(program);
  }

  bool giveMasks(std::span<const TokenMask> masks) override {
    const auto watch = followers.start(Order::GiveMasks, masks);
    const bool wereInTime = followers.least(own->giveMasks(masks));
    isNextMeaningless = !wereInTime;
    return wereInTime;
  }

  std::vector<int> collect() override {
    const auto watch = followers.start(Order::Collect, lastTokens);
    std::vector<int> tokens = own->collect();
    lastTokens = std::exchange(isNextMeaningless, false) ? std::vector<int>() : tokens;
    return tokens;
  }

  void finish() override {
    const auto watch = followers.watch();
    own->finish();
  }

  void finishLoading() override {
    followers.tell(Order::FinishLoading);
    own->finishLoading();
    followers.least();
  }

  bool commit(int buffer, uint64_t bytes) override {
    const auto watch = followers.start(Order::Commit, buffer, bytes);
    return followers.least(own->commit(buffer, bytes));
  }

  void write(BufferRange to, std::span<const std::byte> bytes) override {
    const auto watch = followers.start(Order::Write, to, bytes);
    own->write(to, bytes);
  }

  void read(BufferRange from, std::span<std::byte> bytes) override {
    const auto watch = followers.watch();
    own->read(from, bytes);
  }

  void copy(BufferRange to, BufferRange from, uint64_t bytes) override {
    const auto watch = followers.start(Order::Copy, to, from, bytes);
    own->copy(to, from, bytes);
  }

  Stash stash(std::span<const BufferSpan> from) override {
    // Only a new stash needs the memory of those that have been dropped.
    std::erase_if(stashes, [&](const std::shared_ptr<const uint64_t> &number) {
      if (number.use_count() == 1)
        followers.tell(Order::Forget, *number);
      return number.use_count() == 1;
    });
    const auto watch = followers.start(Order::Stash, ++stashCount, from);
    Stash made = own->stash(from);
    made.number = stashes.emplace_back(std::make_shared<const uint64_t>(stashCount));
    return made;
  }

  void restore(const Stash &stash, std::span<const BufferSpan> to) override {
    const auto watch = followers.start(Order::Restore, *stash.number, to);
    own->restore(stash, to);
  }

  const kernels::RoundReport &roundReport() const override { return own->roundReport(); }
  std::span<const kernels::LogprobReport> logprobReports() const override {
    return own->logprobReports();
  }
  bool isAsynchronous() const override { return own->isAsynchronous(); }
  std::vector<std::vector<TimedPhase>> profile(const Program &program,
                                               const std::function<void()> &work) override {
    followers.tell(Order::Profile, indexOf(program));
    return own->profile(program, [&] {
      work();
      followers.tell(Order::EndProfile);
    });
  }

private:
  int indexOf(const Program &program) const { return int(&program - plan.programs.data()); }

  const std::unique_ptr<Executor> own;
  const Plan &plan;
  Followers &followers;
  std::vector<int> lastTokens;
  bool isNextMeaningless = false;
  std::vector<std::shared_ptr<const uint64_t>> stashes;
  uint64_t stashCount = 0;
};

} // namespace

std::unique_ptr<Executor> leadExecutor(std::unique_ptr<Executor> own, const Plan &plan,
                                       Followers &followers) {
  return std::make_unique<LeadingExecutor>(std::move(own), plan, followers);
}

} // namespace mlxcel::ranks
