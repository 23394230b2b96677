#pragma once

#include "runtime/server/pool/ServedModel.h"

#include <mutex>

namespace mlxcel::server {

struct Job;

/// A model in memory, with its queue. The thread that loads it opens the device, so that one also
/// calls `serve` and destroys it. The rest is for any thread.
class LoadedModel {
public:
  LoadedModel(const ServedModel &served, const engine::LoadOptions &options);

  /// Until `stop`. A failure of the device is thrown.
  void serve() { scheduler->serve(); }
  /// Cancels the replies under way, and refuses new ones.
  void stop();

  /// False if the queue has no room for all of its choices.
  bool submit(const Job &job, const std::function<engine::Listener(size_t choice)> &listenerOf);
  engine::SchedulerLoad load() const { return scheduler->load(); }

  const ServedModel &served;
  engine::Model model;
  const int context, vocabulary;

private:
  std::unique_ptr<engine::Scheduler> scheduler;
  std::mutex submitting;
  bool isStopped = false;
  uint64_t lastGroup = 0;
};

} // namespace mlxcel::server
