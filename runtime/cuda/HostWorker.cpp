#include "runtime/cuda/HostWorker.h"

#include "runtime/support/Error.h"

namespace mlxcel::cuda {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Answers every hand-over to come.
constexpr kernels::u64 Everything = ~0ULL;

/// Polls hard at first, since a layer's wait is tens of microseconds, and naps through a long one.
bool pollUntil(const auto &isOver, Clock::duration spinTime, Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; !isOver(); now = Clock::now()) {
    if (now > deadline)
      return isOver();
    if (now - start > spinTime)
      std::this_thread::sleep_for(20us + std::min<Clock::duration>((now - start) / 128, 1ms));
    else if (now - start > 200us)
      std::this_thread::yield();
  }
  return true;
}

double seconds(std::chrono::duration<double> time) { return time.count(); }

} // namespace

HostWorker::HostWorker(kernels::HandOverFlags &flags, std::chrono::milliseconds patience)
    : sent(flags.sent), answered(flags.answered), gaveUp(flags.gaveUp), patience(patience) {}

HostWorker::~HostWorker() {
  stop();
  thread.join();
}

bool HostWorker::stop() {
  std::unique_lock lock(mutex);
  stopping = true;
  changed.notify_all();
  // A GPU that gave up has done the waiting already.
  const bool hasExited = changed.wait_for(lock, gaveUp ? 200ms : patience, [&] { return exited; });
  answered = Everything;
  return hasExited;
}

uint64_t HostWorker::post(int handOvers, Serve serve) {
  const std::lock_guard lock(mutex);
  jobs.push_back({handOvers, std::move(serve)});
  changed.notify_all();
  return posted += handOvers;
}

void HostWorker::await(uint64_t number, const std::function<void()> &checkDevice) {
  for (bool isOver = false; !isOver; check()) {
    std::unique_lock lock(mutex);
    isOver = changed.wait_for(lock, 50ms, [&] { return finished >= number || exited; });
    lock.unlock();
    if (!isOver)
      checkDevice();
  }
}

void HostWorker::check() const {
  if (gaveUp)
    fail("the CPU kept the GPU waiting for more than {:g} s", seconds(patience));
  const std::lock_guard lock(mutex);
  if (!failure.empty())
    throw Error(failure);
}

void HostWorker::relay() {
  const uint64_t number = ++sent;
  if (!gaveUp && !pollUntil([&] { return answered >= number; }, 0us, Clock::now() + patience))
    gaveUp = 1;
}

/// Other programs may be queued before a job's first hand-over, so that one has no deadline.
bool HostWorker::awaitSent(uint64_t number, bool isFirst) const {
  const auto deadline = isFirst ? Clock::time_point::max() : Clock::now() + patience;
  if (!pollUntil([&] { return sent >= number || stopping; }, 2ms, deadline))
    fail("the GPU kept the CPU waiting for more than {:g} s", seconds(patience));
  return !stopping && !gaveUp;
}

void HostWorker::serve(const Job &job) {
  for (int index = 0; index < job.handOvers && awaitSent(served + 1, index == 0); ++index) {
    job.serve(index);
    kernels::u64 last = served++;
    answered.compare_exchange_strong(last, served); // Unless `stop` has answered everything.
  }
}

void HostWorker::run() {
  std::unique_lock lock(mutex);
  while (failure.empty() && !gaveUp) {
    changed.wait(lock, [&] { return stopping || !jobs.empty(); });
    if (stopping)
      break;
    const Job job = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    std::string reason;
    try {
      serve(job);
    } catch (const std::exception &error) {
      reason = error.what();
    }
    lock.lock();
    failure = reason;
    finished = served;
    changed.notify_all();
  }
  answered = Everything;
  exited = true;
  changed.notify_all();
}

} // namespace mlxcel::cuda
