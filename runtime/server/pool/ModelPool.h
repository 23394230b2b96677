// Keeps in memory the models that requests ask for, as far as they fit together: see Room.h.
#pragma once

#include "runtime/server/pool/LoadedModel.h"

#include <condition_variable>
#include <list>

namespace mlxcel::server {

struct ModelStatus {
  enum State : uint8_t { Unloaded, Loading, Loaded };

  const ServedModel *model = nullptr;
  State state = Unloaded;
  std::optional<int> context; // Known once it has been loaded.
  engine::SchedulerLoad load; // The requests that wait for the model count as waiting.
  uint64_t loads = 0, failedLoads = 0;
};

/// Each model has a thread, which loads it when a request waits for it, and then runs it.
///
/// Models get their memory in the order in which they asked. One that must make way finishes the
/// requests that it has, and later ones wait for its next load. All that wait for a load are let in
/// together, so nobody starves and each load serves as many as it can.
class ModelPool {
public:
  /// The model stays in memory for as long as this is held.
  using Lease = std::shared_ptr<LoadedModel>;

  /// Loads nothing yet. `models` must outlive it.
  explicit ModelPool(std::span<const ServedModel> models);
  /// Every lease must have ended.
  ~ModelPool();

  std::span<const ServedModel> models() const { return served; }
  /// Waits for one of `models`, and throws the error of a load that fails. Throws `ClientGone` once
  /// `isUnwanted`, which is asked now and then.
  Lease lease(size_t index, const std::function<bool()> &isUnwanted);
  std::vector<ModelStatus> status() const;

  /// Returns after `stop`, once no model runs. A device that fails under a running model stops the
  /// pool, and its error is thrown here.
  void wait();
  /// Cancels the replies under way, and refuses new ones.
  void stop();

private:
  struct Entry;
  using Lock = std::unique_lock<std::mutex>;

  void keep(Entry &entry);
  std::unique_ptr<LoadedModel> load(Entry &entry, Lock &lock);
  void serve(Entry &entry, LoadedModel &loaded, Lock &lock);
  uint64_t claim(Entry &entry, const Device &device, uint64_t wanted);
  std::optional<uint64_t> makeRoom(const Entry &entry, uint64_t available, uint64_t wanted);
  void reopenAll();
  void admitWaiters(Entry &entry);
  void stopAll();

  std::span<const ServedModel> served;
  mutable std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::unique_ptr<Entry>> entries;
  /// Those that have asked for memory. The first keeps its place until it is loaded.
  std::list<Entry *> claimants;
  /// By `Entry::memory`: what was available before any model took some.
  std::map<int, uint64_t> capacities;
  bool isStopped = false;
  std::exception_ptr deviceFailure;
};

} // namespace mlxcel::server
