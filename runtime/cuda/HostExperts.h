// Runs a GPU plan's host kernels, and feeds the GPU the weights that it fetches.
// runtime/plan/Placement.h describes the launches.
#pragma once

#include "runtime/cpu/HostWeights.h"
#include "runtime/cpu/Modules.h"
#include "runtime/cuda/ExpertCache.h"
#include "runtime/cuda/HostWorker.h"
#include "runtime/cuda/Timeline.h"

#include <optional>

namespace mlxcel::cuda {

class HostExperts {
public:
  /// With 0 threads, one for each core.
  HostExperts(const Plan &plan, std::span<const Checkpoint *const> checkpoints, int threads);

  /// Where the GPU's kernels find a buffer of the host's. Null for one that they do not read.
  std::byte *deviceAddressOf(int buffer) const;
  /// Null if the plan has none.
  ExpertCache *cache() const { return experts.get(); }
  void *deviceLink() const { return link.data(); }

  /// Starts counting hand-overs anew. `roundTrip` queues a probe, which decides between flags and
  /// host nodes unless `MLXCEL_HAND_OVER` does.
  void connect(const Stream &stream, const std::function<void(const Program &)> &roundTrip);
  HostWorker &worker() { return *connected; }
  bool stop() { return !connected || connected->stop(); }

  /// Before `program` is queued. Gives the number for `HostWorker::await`. The times of its
  /// hand-overs go to `trace`, if there is one.
  uint64_t post(const Program &program, int rows, const std::shared_ptr<Trace> &trace = {});

  // Each queues what goes with one launch, and says whether it queued anything.
  bool afterSend(CUstream stream);
  bool beforeReceive(CUstream stream);
  /// Copies those of the launch's experts that are not cached to `staging`, and runs `relay` once
  /// they are there.
  void fetch(const Launch &launch, void *staging, CUstream stream,
             const std::function<void()> &relay);

private:
  struct Bound;
  struct Staging {
    Owned<CUevent> filled = makeEvent(), emptied = makeEvent();
  };

  std::shared_ptr<const Bound> bind(const Program &program, int rows);
  void reset(const Stream &stream, std::chrono::milliseconds patience);

  const Plan &plan;
  const cpu::Machine machine;
  cpu::ThreadPool pool;
  cpu::Modules modules;
  cpu::HostWeights weights;
  PinnedRange pinnedWeights;
  cpu::Pages scratch;
  PinnedMemory arena, flags{sizeof(kernels::HandOverFlags)};
  DeviceMemory link{sizeof(kernels::HandOverLink)};
  std::unique_ptr<ExpertCache> experts;
  std::map<std::pair<const Program *, int>, std::shared_ptr<const Bound>> decodePrograms;

  bool usesHostNodes = false;
  std::optional<HostWorker> connected;
  Owned<CUevent> forked = makeEvent(), joined = makeEvent();
  std::map<int, Staging> stagings; // By buffer.
  Stream relays, copies;
};

} // namespace mlxcel::cuda
