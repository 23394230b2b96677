// A block's threads are fibers that switch only where they meet. Each warp runs as far as it can
// before the next starts, which is the order most likely to show a missing barrier.
#include "tests/emulator/Grid.h"

#include "tests/emulator/Emulator.h"

#include <boost/context/detail/fcontext.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstring>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

namespace mlxcel::emulator {

Place place;

namespace {

namespace context = boost::context::detail;

constexpr unsigned MaxThreads = 1024, MaxWarps = MaxThreads / 32, Barriers = 16;
constexpr size_t StackBytes = 128 << 10, SharedBytes = 256 << 10;

struct Copy {
  void *to;
  std::array<std::byte, 16> bytes;
  int group;
};

struct Fiber {
  context::fcontext_t resume;
  Index3 index;
  unsigned number;
  int committedGroups;
  std::vector<Copy> copies;
};

struct Warp {
  unsigned alive, waiting;
  std::array<unsigned, 32> masks;
  std::array<Collective, 32> collectives;
  std::array<void *, 32> owns;
};

struct Barrier {
  std::array<unsigned, MaxWarps> waiting;
  int arrived, expected, votes, lastVotes;
};

/// The device runs one block at a time.
struct Block {
  std::byte *const stacks = mapGuarded(MaxThreads * StackBytes);
  std::byte *const shared = mapGuarded(SharedBytes);
  std::minstd_rand random{1};
  std::array<Fiber, MaxThreads> fibers;
  std::array<Warp, MaxWarps> warps;
  std::array<Barrier, Barriers> barriers;
  std::vector<Fiber *> ready; // Last in, first out.
  Fiber scheduler, *running = &scheduler;
  int alive = 0, warpCount = 0, polls = 0;
  const GridLaunch *launch = nullptr;
  const char *failure = nullptr;
  bool waitedForPredecessor = false;
};

Block &block = *new Block();
std::atomic<std::thread::id> deviceThread;

void switchTo(Fiber &next) {
  Fiber *self = std::exchange(block.running, &next);
  place.thread = next.index;
  const context::transfer_t from = context::jump_fcontext(next.resume, self);
  static_cast<Fiber *>(from.data)->resume = from.fctx;
}

void runAnother() {
  if (block.ready.empty())
    return switchTo(block.scheduler);
  Fiber &next = *block.ready.back();
  block.ready.pop_back();
  if (&next != block.running)
    switchTo(next);
}

void wake(unsigned warp, unsigned lanes) {
  for (; lanes; lanes &= lanes - 1)
    block.ready.push_back(&block.fibers[32 * warp + std::countr_zero(lanes)]);
}

void wakeWarps(const auto &lanesOf) {
  const unsigned first = block.random(), step = first & 256 ? 1 : block.warpCount - 1;
  for (int count = 0; count < block.warpCount; ++count) {
    const unsigned warp = (first % 256 + count * step) % block.warpCount;
    wake(warp, lanesOf(warp));
  }
}

/// Finishes the collective at which `lane` waits, if all its lanes are there.
void finishCollective(unsigned index, unsigned lane) {
  Warp &warp = block.warps[index];
  const unsigned present = warp.masks[lane] & warp.alive;
  if (present & ~warp.waiting)
    return;
  for (unsigned others = present; others; others &= others - 1)
    if (const int other = std::countr_zero(others);
        warp.masks[other] != warp.masks[lane] || warp.collectives[other] != warp.collectives[lane])
      return; // It is at another, which may yet finish.
  if (warp.collectives[lane])
    warp.collectives[lane](warp.owns.data(), present);
  warp.waiting &= ~present;
  wake(index, present);
}

void finishBarrier(Barrier &barrier) {
  if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : block.alive))
    return;
  wakeWarps([&](unsigned warp) { return barrier.waiting[warp]; });
  barrier = {.lastVotes = barrier.votes};
}

void runThread(context::transfer_t from) {
  static_cast<Fiber *>(from.data)->resume = from.fctx;
  block.launch->kernel(block.launch->argument.data());

  const unsigned number = block.running->number;
  Warp &warp = block.warps[number / 32];
  warp.alive &= ~(1U << number % 32);
  --block.alive;
  for (unsigned lanes = warp.waiting; lanes; lanes &= (lanes - 1) & warp.waiting)
    finishCollective(number / 32, std::countr_zero(lanes));
  finishBarrier(block.barriers[0]);
  runAnother();
}

void runBlock(const GridLaunch &launch) {
  const Index3 size = launch.blockSize;
  const unsigned threads = size.x * size.y * size.z;
  std::memset(place.dynamicShared, Poison, launch.dynamicSharedBytes);
  std::ranges::fill(launch.staticShared, std::byte{Poison});
  block.alive = int(threads);
  block.warpCount = int(threads + 31) / 32;
  block.polls = 0;
  block.barriers = {};
  block.ready.clear();
  for (unsigned number = 0; number < threads; ++number) {
    Fiber &fiber = block.fibers[number];
    // Stacks whose tops are a power of two apart would all fall in one set of the cache.
    const size_t usable = StackBytes - number % 64 * 320;
    fiber.resume =
        context::make_fcontext(block.stacks + number * StackBytes + usable, usable, runThread);
    fiber.index = {number % size.x, number / size.x % size.y, number / size.x / size.y};
    fiber.number = number;
    fiber.committedGroups = 0;
    fiber.copies.clear();
    Warp &warp = block.warps[number / 32];
    warp.alive = ~0U >> (31 - number % 32);
    warp.waiting = 0;
  }
  wakeWarps([](unsigned warp) { return block.warps[warp].alive; });
  runAnother();
  if (block.alive && !block.failure)
    block.failure = "its threads wait for each other at different barriers or shuffles";
}

std::array<struct sigaction, NSIG> previousActions;

void onSignal(int signal) {
  if (deviceThread.load() != std::this_thread::get_id() || block.running == &block.scheduler)
    return void(sigaction(signal, &previousActions[signal], nullptr)); // And it happens again.
  fault(signal == SIGFPE                        ? "it divided an integer by zero"
        : signal == SIGSEGV || signal == SIGBUS ? "it used an address outside its memory"
                                                : "it used a misaligned address, or trapped");
}

void catchFaults() {
  struct sigaction action = {};
  action.sa_handler = onSignal;
  action.sa_flags = SA_NODEFER; // The handler never returns.
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE})
    sigaction(signal, &action, &previousActions[signal]);
}

} // namespace

std::string runGrid(const GridLaunch &launch) {
  static std::mutex device;
  static std::once_flag handlers;
  const std::lock_guard lock(device);
  std::call_once(handlers, catchFaults);

  const Index3 grid = launch.gridSize;
  std::vector<unsigned> order(size_t(grid.x) * grid.y * grid.z);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), block.random);

  // The shared memory ends at a guard page.
  std::byte *shared = block.shared + (SharedBytes - launch.dynamicSharedBytes) / 128 * 128;
  place = {{}, {}, launch.blockSize, grid, reinterpret_cast<unsigned char *>(shared)};
  block.launch = &launch;
  block.failure = nullptr;
  block.waitedForPredecessor = false;
  deviceThread = std::this_thread::get_id();
  for (size_t next = 0; next < order.size() && !block.failure; ++next) {
    place.block = {order[next] % grid.x, order[next] / grid.x % grid.y,
                   order[next] / grid.x / grid.y};
    runBlock(launch);
  }
  deviceThread = std::thread::id();

  if (block.failure)
    return std::string(block.failure) + ", in block " + std::to_string(place.block.x);
  if (launch.dependent && !block.waitedForPredecessor)
    return "no thread waited for the kernel before it";
  return {};
}

void meetLanes(unsigned mask, void *own, Collective compute) {
  const unsigned number = block.running->number, lane = number % 32;
  if (!(mask >> lane & 1))
    fault("a lane is not in the mask of its own shuffle");
  Warp &warp = block.warps[number / 32];
  warp.masks[lane] = mask;
  warp.owns[lane] = own;
  warp.collectives[lane] = compute;
  warp.waiting |= 1U << lane;
  finishCollective(number / 32, lane);
  runAnother();
}

int meetThreads(int index, int threads, bool vote) {
  const unsigned number = block.running->number;
  Barrier &barrier = block.barriers[index];
  barrier.waiting[number / 32] |= 1U << number % 32;
  barrier.expected = threads;
  barrier.votes += vote;
  ++barrier.arrived;
  finishBarrier(barrier);
  runAnother();
  return barrier.lastVotes;
}

void pause() {
  std::this_thread::sleep_for(std::chrono::microseconds(10));
  block.ready.insert(block.ready.begin(), block.running);
  runAnother();
}

void notePoll() {
  if (++block.polls == 1 << 26)
    fault("it polls for words that no running block will write");
  if (block.polls % 4096 == 0)
    pause();
}

void startCopy(void *to, const void *from) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 16)
    fault("an asynchronous copy is not aligned to 16 bytes");
  Copy &copy = block.running->copies.emplace_back(Copy{to, {}, block.running->committedGroups});
  std::memcpy(copy.bytes.data(), from, copy.bytes.size());
  std::memset(to, Poison, copy.bytes.size());
}

void commitCopies() { ++block.running->committedGroups; }

void finishCopies(int pendingGroups) {
  Fiber &fiber = *block.running;
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->group < fiber.committedGroups - pendingGroups; ++copy)
    std::memcpy(copy->to, copy->bytes.data(), copy->bytes.size());
  fiber.copies.erase(fiber.copies.begin(), copy);
}

unsigned long long nanoseconds() {
  return std::chrono::steady_clock::now().time_since_epoch().count();
}

void noteDependencyWait() { block.waitedForPredecessor = true; }

void fault(const char *reason) {
  block.failure = reason;
  switchTo(block.scheduler);
  std::abort(); // Nothing resumes a faulted thread.
}

} // namespace mlxcel::emulator
