// The CPU's side of the hand-overs, and their watchdog. It makes no CUDA call.
#pragma once

#include "kernels/common/HandOver.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <string>
#include <thread>

namespace mlxcel::cuda {

/// A thread that answers hand-overs in order. It polls only while it has a job, and else sleeps.
class HostWorker {
public:
  /// Answers a job's hand-over of this index.
  using Serve = std::function<void(int index)>;

  /// Either side may keep the other waiting for `patience`.
  HostWorker(kernels::HandOverFlags &flags, std::chrono::milliseconds patience);
  ~HostWorker();

  /// Before the GPU is given the program. Gives the number of its last hand-over.
  uint64_t post(int handOvers, Serve serve);
  /// Sleeps until that one is answered, calling `checkDevice` now and then.
  void await(uint64_t number, const std::function<void()> &checkDevice);
  /// An `Error` once either side has failed. The GPU is then let go.
  void check() const;

  /// What a host node does in place of the kernels' signalling: sends, and waits for the answer.
  void relay();

  /// Abandons all jobs and lets the GPU run through. False if the thread is stuck in one, so that
  /// neither this nor anything that the job uses may be destroyed.
  bool stop();

private:
  struct Job {
    int handOvers;
    Serve serve;
  };

  void run();
  void serve(const Job &job);
  bool awaitSent(uint64_t number, bool isFirst) const;

  std::atomic_ref<kernels::u64> sent, answered, gaveUp;
  const std::chrono::milliseconds patience;
  uint64_t posted = 0, served = 0; // The caller's, and the thread's.
  std::atomic<bool> stopping = false;

  mutable std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> jobs;
  uint64_t finished = 0;
  std::string failure;
  bool exited = false;
  std::thread thread{[this] { run(); }};
};

} // namespace mlxcel::cuda
