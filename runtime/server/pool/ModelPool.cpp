#include "runtime/server/pool/ModelPool.h"

#include "runtime/engine/DeviceChoice.h"
#include "runtime/server/Http.h"
#include "runtime/server/pool/Room.h"
#include "runtime/support/Log.h"

#include <malloc.h>

#include <algorithm>
#include <thread>

namespace mlxcel::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// How often a wait looks at what nobody signals: a client that has left, and the time.
constexpr auto Tick = 50ms;

/// Unwinds a load that nobody waits for any more.
struct LoadAbandoned {};

/// A request that waits for its model, until one of these is set.
struct Waiter {
  LoadedModel *admittedTo = nullptr;
  std::exception_ptr loadFailure;
};

/// The GPU whose own memory the device draws on, or -1 for the host's.
int memoryOf(const Device &device, const std::string &deviceName) {
  return device.target().usesHostMemory() ? -1 : engine::gpuNamed(deviceName);
}

} // namespace

struct ModelPool::Entry {
  enum Phase : uint8_t {
    Away, // Not loaded, or stopped.
    Open,
    Closing, // It finishes the requests that it has, to make way.
  } phase = Away;

  ModelStatus status;
  LoadedModel *loaded = nullptr; // While it runs.
  std::list<Waiter *> waiters;
  int leases = 0;
  uint64_t pagesCopiedOut = 0; // In its earlier loads.
  int memory = 0;              // See `memoryOf`.
  uint64_t claimedBytes = 0;   // Until its memory is free again.
  Clock::time_point claimedAt, lastUsed;
  /// Until then it takes new requests while it has some, so that a busy server spends no more time
  /// on loading than on answering.
  Clock::time_point turnEnds;
  std::jthread thread;
};

ModelPool::ModelPool(std::span<const ServedModel> models) : served(models) {
  for (const ServedModel &model : models)
    entries.push_back(std::make_unique<Entry>(Entry{.status = {&model}}));
  for (const auto &entry : entries)
    entry->thread = std::jthread([this, &own = *entry] { keep(own); });
}

ModelPool::~ModelPool() {
  stop();
  for (const auto &entry : entries)
    entry->thread.join();
}

ModelPool::Lease ModelPool::lease(size_t index, const std::function<bool()> &isUnwanted) {
  Entry &entry = *entries[index];
  Waiter waiter;
  Lock lock(mutex);
  entry.waiters.push_back(&waiter);
  admitWaiters(entry);
  while (!waiter.admittedTo) {
    if (waiter.loadFailure)
      std::rethrow_exception(waiter.loadFailure);
    if (isStopped || isUnwanted()) {
      entry.waiters.remove(&waiter);
      if (isStopped)
        throw HttpError(503, "the server is stopping");
      throw ClientGone();
    }
    changed.wait_for(lock, Tick);
  }
  lock.unlock();
  return {waiter.admittedTo, [this, &entry](LoadedModel *) {
            const Lock ending(mutex);
            entry.lastUsed = Clock::now();
            if (!--entry.leases)
              changed.notify_all();
          }};
}

std::vector<ModelStatus> ModelPool::status() const {
  const Lock lock(mutex);
  std::vector<ModelStatus> all;
  for (const auto &entry : entries) {
    ModelStatus &status = all.emplace_back(entry->status);
    if (entry->loaded)
      status.load = entry->loaded->load();
    status.load.pages.copiedOut += entry->pagesCopiedOut;
    status.load.waiting += int(entry->waiters.size());
  }
  return all;
}

void ModelPool::wait() {
  Lock lock(mutex);
  changed.wait(lock, [&] { return isStopped && std::ranges::none_of(entries, &Entry::loaded); });
  if (deviceFailure)
    std::rethrow_exception(deviceFailure);
}

void ModelPool::stop() {
  const Lock lock(mutex);
  stopAll();
}

void ModelPool::stopAll() {
  isStopped = true;
  for (const auto &entry : entries)
    if (entry->loaded)
      entry->loaded->stop();
  changed.notify_all();
}

void ModelPool::admitWaiters(Entry &entry) {
  if (entry.waiters.empty())
    return;
  if (entry.phase == Entry::Open)
    for (Waiter *waiter : std::exchange(entry.waiters, {})) {
      waiter->admittedTo = entry.loaded;
      ++entry.leases;
    }
  changed.notify_all();
}

/// The life of a model's thread.
void ModelPool::keep(Entry &entry) {
  Lock lock(mutex);
  for (;;) {
    changed.wait(lock, [&] { return isStopped || !entry.waiters.empty(); });
    if (isStopped)
      return;
    entry.status.state = ModelStatus::Loading;
    std::unique_ptr<LoadedModel> loaded = load(entry, lock);
    if (loaded && !isStopped)
      serve(entry, *loaded, lock);
    entry.status.state = ModelStatus::Unloaded;
    lock.unlock();
    loaded.reset();
    malloc_trim(0); // Or the allocator would keep what the next model is counting on.
    lock.lock();
    entry.claimedBytes = 0;
    changed.notify_all();
  }
}

/// Null if it fails, which those who wait are told, or if they all leave.
std::unique_ptr<LoadedModel> ModelPool::load(Entry &entry, Lock &lock) {
  const ServedModel &model = *entry.status.model;
  engine::LoadOptions options = model.load;
  if (entries.size() > 1)
    options.claimMemory = [&](const Device &device, const state::MemoryWishes &wishes,
                              const state::MemoryOffer &offer) {
      // A cache of experts is sized later, by the memory that it is given.
      const bool takesAll =
          device.target().isCuda() && (options.expertCache || options.cachedExperts);
      return claim(entry, device, takesAll ? UINT64_MAX : bytesToClaim(wishes, offer));
    };
  std::unique_ptr<LoadedModel> loaded;
  std::exception_ptr failure;
  lock.unlock();
  try {
    loaded = std::make_unique<LoadedModel>(model, options);
  } catch (const LoadAbandoned &) { // NOLINT(bugprone-empty-catch): nobody is left to tell.
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  if (!claimants.empty() && claimants.front() == &entry)
    reopenAll();
  claimants.remove(&entry);
  if (failure) {
    ++entry.status.failedLoads;
    for (Waiter *waiter : std::exchange(entry.waiters, {}))
      waiter->loadFailure = failure;
  }
  changed.notify_all();
  return loaded;
}

/// Returns when the model has been stopped, and nobody holds it.
void ModelPool::serve(Entry &entry, LoadedModel &loaded, Lock &lock) {
  entry.loaded = &loaded;
  entry.phase = Entry::Open;
  entry.lastUsed = Clock::now();
  entry.turnEnds = entry.lastUsed + (entry.lastUsed - entry.claimedAt);
  entry.status.state = ModelStatus::Loaded;
  entry.status.context = loaded.context;
  ++entry.status.loads;
  admitWaiters(entry);
  lock.unlock();
  try {
    loaded.serve();
    lock.lock();
  } catch (...) {
    lock.lock();
    deviceFailure = std::current_exception();
    stopAll();
  }
  entry.phase = Entry::Away;
  entry.loaded = nullptr;
  entry.pagesCopiedOut += loaded.load().pages.copiedOut;
  changed.notify_all();
  changed.wait(lock, [&] { return !entry.leases; });
}

/// Waits for its turn and for room, and gives the bytes that the model may take.
uint64_t ModelPool::claim(Entry &entry, const Device &device, uint64_t wanted) {
  Lock lock(mutex);
  entry.memory = memoryOf(device, entry.status.model->load.device);
  claimants.push_back(&entry);
  for (; !isStopped && !entry.waiters.empty(); changed.wait_for(lock, Tick)) {
    if (claimants.front() != &entry)
      continue;
    if (const auto bytes = makeRoom(entry, engine::plannableBytes(device), wanted)) {
      entry.claimedAt = Clock::now();
      return entry.claimedBytes = *bytes;
    }
  }
  throw LoadAbandoned();
}

/// Sends away the models that are in the way. Gives nothing until they have gone.
std::optional<uint64_t> ModelPool::makeRoom(const Entry &entry, uint64_t available,
                                            uint64_t wanted) {
  std::vector<Entry *> others;
  for (const auto &other : entries)
    if (other->claimedBytes && other->memory == entry.memory)
      others.push_back(other.get());
  std::ranges::sort(others, {}, [](const Entry *other) {
    return std::tuple(other->phase == Entry::Open, other->leases > 0, other->lastUsed);
  });
  std::vector<uint64_t> claims;
  uint64_t &capacity = capacities[entry.memory];
  capacity = others.empty() ? available : capacity;
  uint64_t unclaimed = capacity;
  for (const Entry *other : others) {
    claims.push_back(other->claimedBytes);
    unclaimed -= other->claimedBytes;
  }
  // Another program may have taken some since.
  const uint64_t room = std::min(unclaimed, available);
  if (room >= wanted || others.empty()) {
    reopenAll();
    // More than it needs goes to its caches, but the others may want their shares too.
    return std::min(room, std::max(wanted, capacity / entries.size()));
  }

  const std::vector<bool> goes = chooseToUnload(claims, wanted - room);
  for (size_t index = 0; index < others.size(); ++index) {
    Entry &other = *others[index];
    if (other.phase == Entry::Away)
      continue;
    other.phase = goes[index] && Clock::now() >= other.turnEnds ? Entry::Closing : Entry::Open;
    if (goes[index] && !other.leases) {
      note("unloading {} to make room for {}", other.status.model->name(),
           entry.status.model->name());
      other.phase = Entry::Away;
      other.loaded->stop();
    }
    if (other.phase == Entry::Open)
      admitWaiters(other);
  }
  return std::nullopt;
}

void ModelPool::reopenAll() {
  for (const auto &entry : entries)
    if (entry->phase == Entry::Closing) {
      entry->phase = Entry::Open;
      admitWaiters(*entry);
    }
}

} // namespace mlxcel::server
