// Runs a list of calls, each after the one before, on persistent threads.
//
// A call ends when its shares are done, not when every thread has come by. So a thread that is
// asleep, or that the system has put aside, holds nobody up unless it has claimed a share.
#pragma once

#include "kernels/common/Worker.h"
#include "runtime/cpu/Machine.h"
#include "runtime/cpu/Pages.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>

namespace mlxcel::cpu {

struct Call {
  kernels::KernelFunction function = nullptr;
  const kernels::Arguments *args = nullptr;
  int64_t shares = 1;
};

struct Job {
  using Time = std::chrono::steady_clock::time_point;

  std::span<const Call> calls;
  bool prefill = false;
  uint64_t threadBytes = 0;   // For `Worker::scratch`.
  Time *boundaries = nullptr; // If set, gets when each call began, then when the last ended.
};

class ThreadPool {
public:
  static constexpr int MaxThreads = 1024;

  /// The caller of `run` is one of the threads, and is never pinned. `pins` is empty or has a core
  /// for each thread, of which the first is left to the caller.
  explicit ThreadPool(int threads, const std::vector<Core> &pins = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;

  int threads() const { return threadCount; }

  /// Returns when the job is done. Callers take turns.
  void run(const Job &next);

private:
  /// The open call, as one word, so that one addition both claims shares and says of what.
  struct Offer;

  void stop();
  void serve(int thread, const std::atomic<bool> &leave);
  bool await(const std::atomic<bool> &leave);
  void wake();
  Offer claim(Offer seen);
  Offer open(size_t call, int thread);
  void runShares(const Call &call, kernels::Range shares, int shareCount, int thread) const;
  int sharesOf(const Call &call) const;
  int bite(int left) const;

  const int threadCount;
  Job job;
  Pages scratch;
  uint64_t scratchStride = 0;

  alignas(64) std::atomic<uint64_t> offer = 0;
  std::atomic<int> unfinished = 0;
  alignas(64) std::atomic<bool> jobDone = false;
  std::atomic<bool> stopping = false;
  std::atomic<int> sleepers = 0;

  std::mutex turn, sleeping;
  std::condition_variable woken;
  std::vector<std::thread> helpers;
};

} // namespace mlxcel::cpu
