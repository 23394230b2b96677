#include "runtime/cpu/ThreadPool.h"

#include "runtime/support/Error.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>

namespace mlxcel::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A waiting thread offers its core to others this often, and sleeps after this long.
constexpr auto YieldEvery = 20us, SleepAfter = 2000us;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Decaying state is full of subnormal numbers, which cost some processors a hundred cycles each.
/// All threads must treat them alike, or a result would depend on which thread computed it.
class FlushSubnormals {
public:
  FlushSubnormals() { set(saved | Bits); }
  ~FlushSubnormals() { set(saved); }

private:
#if defined(__x86_64__)
  static constexpr uint64_t Bits = 0x8040;
  static uint64_t get() { return __builtin_ia32_stmxcsr(); }
  static void set(uint64_t mode) { __builtin_ia32_ldmxcsr(unsigned(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t Bits = 1 << 24;
  static uint64_t get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t Bits = 0;
  static uint64_t get() { return 0; }
  static void set(uint64_t) {}
#endif

  uint64_t saved = get();
};

void pin(std::thread &thread, const Core &core) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int number : core)
    CPU_SET(number, &set);
  pthread_setaffinity_np(thread.native_handle(), sizeof set, &set);
}

} // namespace

struct ThreadPool::Offer {
  // `next` has room for every thread to overshoot once.
  static constexpr int NextBits = 24, SharesBits = 13, MaxShares = (1 << SharesBits) - 1;

  uint64_t call = 0;
  int shares = 0;
  int next = 0;
  int bite = 0; // How many the claim that saw this asked for.

  static Offer of(uint64_t word) {
    return {word >> (NextBits + SharesBits), int(word >> NextBits & MaxShares),
            int(word & ((1 << NextBits) - 1))};
  }
  uint64_t word() const { return (call << SharesBits | shares) << NextBits | (next + bite); }
  bool hasWork() const { return next < shares; }
};

ThreadPool::ThreadPool(int threads, const std::vector<Core> &pins) : threadCount(threads) {
  if (threads < 1 || threads > MaxThreads)
    fail("the number of threads must be from 1 to {}, found {}", MaxThreads, threads);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      helpers.emplace_back([this, thread] {
        // Signals are for the program's own threads.
        sigset_t all;
        sigfillset(&all);
        sigdelset(&all, SIGBUS);
        sigdelset(&all, SIGSEGV);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        serve(thread, stopping);
      });
      if (!pins.empty())
        pin(helpers.back(), pins[thread]);
    }
  } catch (const std::system_error &error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping = true;
  wake();
  for (std::thread &helper : helpers)
    helper.join();
}

void ThreadPool::run(const Job &next) {
  const std::lock_guard lock(turn);
  job = next;
  if (job.threadBytes > scratchStride) {
    const uint64_t stride = (job.threadBytes + 4095) / 4096 * 4096;
    scratch = Pages(stride * threadCount, Pages::Use::Sparse);
    scratchStride = stride;
  }
  jobDone = false;
  serve(0, jobDone);
}

void ThreadPool::serve(int thread, const std::atomic<bool> &leave) {
  const FlushSubnormals flushing;
  Offer held = thread == 0 ? open(0, thread) : Offer{};
  while (true) {
    // The call cannot end, nor `job` change, until this thread reports what it has done.
    const uint64_t call = held.call;
    int done = 0;
    for (; held.hasWork(); held = claim(Offer::of(offer.load(std::memory_order_relaxed)))) {
      const int end = std::min(held.next + held.bite, held.shares);
      runShares(job.calls[call], {held.next, end}, held.shares, thread);
      done += end - held.next;
    }
    if (done > 0 && unfinished.fetch_sub(done) == done)
      held = open(call + 1, thread);
    else if (await(leave))
      held = claim(Offer::of(offer.load(std::memory_order_relaxed)));
    else
      return;
  }
}

/// Claims take turns at one cache line, so a call of a few microseconds is cut anew, into one share
/// a thread. Anything longer loses by that, since threads differ in speed.
int ThreadPool::sharesOf(const Call &call) const {
  constexpr int FewSharesEach = 2;
  const bool isShort = call.shares <= int64_t{FewSharesEach} * threadCount;
  return int(std::min<int64_t>(call.shares, isShort ? threadCount : Offer::MaxShares));
}

/// Long runs first, which stream well, and short ones last, so that all finish together.
int ThreadPool::bite(int left) const { return std::max(1, 2 * left / (3 * threadCount)); }

ThreadPool::Offer ThreadPool::claim(Offer seen) {
  if (!seen.hasWork())
    return {};
  const int wanted = bite(seen.shares - seen.next);
  Offer held = Offer::of(offer.fetch_add(wanted));
  held.bite = wanted;
  return held;
}

/// Runs calls that are too short to share, then offers the next and keeps its first bite.
ThreadPool::Offer ThreadPool::open(size_t call, int thread) {
  for (;; ++call) {
    if (job.boundaries)
      job.boundaries[call] = Clock::now();
    if (call == job.calls.size()) {
      jobDone = true;
      if (thread != 0)
        wake();
      return {};
    }
    const int shares = sharesOf(job.calls[call]);
    if (shares > 1 && threadCount > 1) {
      const Offer first{call, shares, 0, bite(shares)};
      unfinished.store(shares, std::memory_order_relaxed);
      offer = first.word();
      wake();
      return first;
    }
    runShares(job.calls[call], {0, 1}, 1, thread);
  }
}

void ThreadPool::runShares(const Call &call, kernels::Range shares, int shareCount,
                           int thread) const {
  call.function(*call.args,
                {shares, shareCount, job.prefill, scratch.data() + thread * scratchStride});
}

/// Until there is work, or, giving false, until it is time to leave.
bool ThreadPool::await(const std::atomic<bool> &leave) {
  const auto ready = [&] { return leave || Offer::of(offer).hasWork(); };
  const auto began = Clock::now();
  for (auto yielded = began; !ready();) {
    for (int spin = 0; spin < 32 && !ready(); ++spin)
      relax();
    const auto now = Clock::now();
    if (now - began > SleepAfter) {
      std::unique_lock lock(sleeping);
      ++sleepers;
      // Any wake ends the sleep: the work that caused it may be gone, but more will follow.
      if (!ready())
        woken.wait(lock);
      --sleepers;
      break;
    }
    if (now - yielded > YieldEvery) {
      sched_yield();
      yielded = Clock::now();
    }
  }
  return !leave;
}

void ThreadPool::wake() {
  if (sleepers == 0)
    return;
  const std::lock_guard lock(sleeping);
  woken.notify_all();
}

} // namespace mlxcel::cpu
