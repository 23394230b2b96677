#include "runtime/bundle/Archive.h"
#include "runtime/bundle/ObtainPlan.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/ranks/Agreement.h"
#include "runtime/ranks/Link.h"
#include "runtime/ranks/NcclSettings.h"
#include "runtime/ranks/Orders.h"
#include "runtime/ranks/Ranks.h"
#include "runtime/support/Text.h"

#include <unistd.h>

#include <list>

namespace mlxcel::ranks {
namespace {

class Follower {
public:
  Follower(Link &link, Post post, std::string interface)
      : link(link), post(std::move(post)), interface(std::move(interface)) {}

  /// Until rank 0 takes its leave. It hears of an error before the GPU is waited for.
  void run() try { obey(); } catch (const std::exception &error) {
    link.reportFailure(error.what());
    throw;
  }

private:
  void obey() {
    while (std::optional<std::string> text = link.receive()) {
      Message message(std::move(*text));
      const auto order = message.take<Order>();
      if (order > Order::Load && !executor)
        fail("rank 0 gave an order before the model was loaded");
      if (order == Order::EndProfile)
        return;
      order <= Order::Load ? setUp(order, message) : execute(order, message);
    }
  }

  void answer(auto value) { link.send(Message::of(value)); }

  void setUp(Order order, Message &message) {
    switch (order) {
    case Order::Post:
      post = {message.take<int>(),         message.take<std::vector<std::string>>(),
              message.take<std::string>(), message.take<int>(),
              message.take<int>(),         message.take<std::optional<uint64_t>>()};
      return;
    case Order::Agree:
      agree(message);
      return answer(true);
    case Order::Join: {
      const auto group = message.take<std::string>();
      setUpNccl(interface, post.rank);
      device->joinGroup(group, post.rank, message.take<int>());
      return answer(true);
    }
    case Order::Prepare: {
      auto options = unarchive<CompileOptions>("options", message.take<std::string>());
      options.rank = post.rank;
      plan = obtainPlan(checkpoints, options, post.bundle, message.take<int>()).plan;
      return;
    }
    case Order::Available:
      return answer(device->availableBytes());
    default:
      if (message.take<std::string>() != outlineOf(plan))
        fail("its plan does not match rank 0's: give all ranks the same bundle, or none");
      executor = device->load(plan, checkpoints, message.take<Capacity>());
      return answer(true);
    }
  }

  void agree(Message &message) {
    if (const auto release = message.take<std::string>(); release != releaseName())
      fail("it runs {}, and rank 0 runs {}", releaseName(), printable(release));
    device = openCudaDevice(post.gpu, post.gpuMemory, post.threads);
    if (unarchive<CompileOptions>("options", message.take<std::string>()).target !=
        device->target())
      fail("its GPU, {}, is of another kind than rank 0's", device->description());
    for (const std::string &identity : message.take<std::vector<std::string>>()) {
      if (checkpoints.size() == post.checkpoints.size())
        fail("it lacks the drafter that rank 0 has");
      checkpoints.push_back(&opened.emplace_back(post.checkpoints[checkpoints.size()]));
      if (identityOf(opened.back()) != identity)
        fail("{} is another checkpoint than rank 0's", opened.back().path().string());
    }
  }

  void execute(Order order, Message &message) {
    switch (order) {
    case Order::Submit: {
      const Program &program = plan.programs.at(message.take<int>());
      return executor->submit(program, message.take<Step>());
    }
    case Order::SubmitJoint: {
      const auto piece = message.take<Step>(), step = message.take<Step>();
      return executor->submitJoint(joinPrograms(plan, piece.size(), step.size()).value(), piece,
                                   step);
    }
    case Order::SubmitRound: {
      Round round;
      for (const auto &[program, rows, turn, number] : message.take<std::vector<StageOrder>>())
        round.stages.push_back({&plan.programs.at(program), rows, turn, number});
      round.orders = message.take<kernels::RoundOrders>();
      executor->submitRound(round, message.take<Step>());
      return;
    }
    case Order::SubmitAdvanced:
      return executor->submitAdvanced(plan.programs.at(message.take<int>()));
    case Order::GiveMasks:
      return answer(executor->giveMasks(message.take<std::vector<TokenMask>>()));
    case Order::Collect:
      if (const auto theirs = message.take<std::vector<int>>();
          !theirs.empty() && theirs != lastTokens)
        fail("it drew other tokens than rank 0: do both have the same CUDA libraries?");
      lastTokens = executor->collect();
      return;
    case Order::FinishLoading:
      executor->finishLoading();
      return answer(true);
    case Order::Profile:
      executor->profile(plan.programs.at(message.take<int>()), [&] { obey(); });
      return;
    default:
      return moveState(order, message);
    }
  }

  void moveState(Order order, Message &message) {
    switch (order) {
    case Order::Commit: {
      const auto buffer = message.take<int>();
      return answer(executor->commit(buffer, message.take<uint64_t>()));
    }
    case Order::Write: {
      const auto to = message.take<BufferRange>();
      return executor->write(to, message.take<std::vector<std::byte>>());
    }
    case Order::Copy: {
      const auto to = message.take<BufferRange>(), from = message.take<BufferRange>();
      return executor->copy(to, from, message.take<uint64_t>());
    }
    case Order::Stash: {
      Stash &stash = stashes[message.take<uint64_t>()];
      stash = executor->stash(message.take<std::vector<BufferSpan>>());
      return;
    }
    case Order::Restore: {
      const Stash &stash = stashes.at(message.take<uint64_t>());
      return executor->restore(stash, message.take<std::vector<BufferSpan>>());
    }
    case Order::Forget:
      stashes.erase(message.take<uint64_t>());
      return;
    default:
      fail("rank 0 gave an order that this release does not know");
    }
  }

  Link &link;
  Post post;
  const std::string interface;
  std::list<Checkpoint> opened;
  std::vector<const Checkpoint *> checkpoints;
  std::unique_ptr<Device> device;
  Plan plan;
  std::unique_ptr<Executor> executor;
  std::vector<int> lastTokens;
  std::map<uint64_t, Stash> stashes;
};

} // namespace

void follow(const Meeting &meeting, const Post &post) {
  Socket socket = joinRank0(meeting, post.rank);
  const std::string interface = interfaceOf(socket);
  Link link(std::move(socket), 0);
  Follower(link, post, interface).run();
}

void followParent() {
  Link link(Socket(STDIN_FILENO), 0);
  try {
    Follower(link, {}, "lo").run();
  } catch (const std::exception &) {
    _exit(1); // Rank 0 has the same terminal, and says why.
  }
}

} // namespace mlxcel::ranks
