#include "runtime/bundle/Archive.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/ranks/Agreement.h"
#include "runtime/ranks/ChildRank.h"
#include "runtime/ranks/Followers.h"
#include "runtime/ranks/NcclSettings.h"
#include "runtime/ranks/Ranks.h"
#include "runtime/support/Log.h"

namespace mlxcel::ranks {
namespace {

double shareOfWeights(const Plan &plan) {
  uint64_t own = 0, whole = 0;
  for (const Buffer &buffer : plan.buffers)
    if (buffer.multiplied) {
      own += deviceWeightBytes(buffer.slice);
      whole += deviceWeightBytes(buffer.slice.whole());
    }
  return whole ? double(own) / double(whole) : 0;
}

class LeadingDevice final : public Leader {
public:
  LeadingDevice(const Meeting &meeting, const Post &post)
      : ranks(meeting.ranks), own(openCudaDevice(post.gpu, post.gpuMemory, post.threads)) {
    std::string interface = "lo";
    if (meeting.address.empty())
      startChildren(post);
    else
      awaitRanks(meeting, [&](Socket socket, int rank) {
        interface = interfaceOf(socket);
        followers.add(std::move(socket), rank);
      });

    std::vector<std::string> identities;
    identities.reserve(post.checkpoints.size());
    for (const std::string &path : post.checkpoints)
      identities.push_back(identityOf(Checkpoint(path)));
    followers.tell(Order::Agree, releaseName(),
                   archive("options", CompileOptions{.target = own->target()}), identities);
    followers.least();

    setUpNccl(interface, 0);
    const std::string group = own->newGroupName();
    const auto watch = followers.start(Order::Join, group, ranks);
    own->joinGroup(group, 0, ranks);
    followers.least();
  }

  void prepare(const CompileOptions &options, int neededRows) override {
    followers.tell(Order::Prepare, archive("options", options), neededRows);
  }

  uint64_t availableBytes() const override {
    followers.tell(Order::Available);
    const auto watch = isLoaded ? followers.watch() : nullptr; // Before, they may be compiling.
    return followers.least(own->availableBytes());
  }

  std::unique_ptr<Executor> load(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                                 Capacity capacity) override {
    if (plan.ranks() == 1)
      return own->load(plan, checkpoints, capacity);
    if (const double share = shareOfWeights(plan); share > 1.25 / ranks)
      note(
          "note: each rank holds {:.0f} % of the matrices, since heads and blocks that {} does not "
          "divide are replicated",
          100 * share, ranks);
    followers.tell(Order::Load, outlineOf(plan), capacity);
    std::unique_ptr<Executor> executor = own->load(plan, checkpoints, capacity);
    followers.least();
    isLoaded = true;
    return leadExecutor(std::move(executor), plan, followers);
  }

  Target target() const override { return own->target(); }
  std::string description() const override {
    return fmt::format("{} ranks of {}", ranks, own->description());
  }
  uint64_t requiredBytes(const Plan &plan, Capacity capacity) const override {
    return own->requiredBytes(plan, capacity);
  }
  double measureReadBytesPerSecond() override { return own->measureReadBytesPerSecond(); }
  double measureFloatProductsPerSecond() override { return own->measureFloatProductsPerSecond(); }
  std::map<std::string, uint64_t> driverCalls() const override { return own->driverCalls(); }

private:
  void startChildren(const Post &post) {
    const auto gpus = int(listCudaDevices().found.size());
    if (post.gpu + ranks > gpus && !ranksShareGpu())
      fail("{} ranks need as many GPUs from cuda:{} on, and this machine has {}; for several "
           "machines give --rank0",
           ranks, post.gpu, gpus);
    for (int rank = 1; rank < ranks; ++rank) {
      Socket socket;
      children.emplace_back(socket);
      followers.add(std::move(socket), rank)
          .send(Message::of(Order::Post, rank, post.checkpoints, post.bundle,
                            ranksShareGpu() ? post.gpu : post.gpu + rank, post.threads,
                            post.gpuMemory));
    }
  }

  // The links still watch while the GPU lets go, and close before the children are ended.
  const int ranks;
  std::list<ChildRank> children;
  mutable Followers followers;
  const std::unique_ptr<Device> own;
  bool isLoaded = false;
};

} // namespace

std::unique_ptr<Leader> lead(const Meeting &meeting, const Post &post) {
  return std::make_unique<LeadingDevice>(meeting, post);
}

} // namespace mlxcel::ranks
