#include "runtime/cuda/ExpertCache.h"

#include "runtime/cuda/Launcher.h"
#include "runtime/plan/Placement.h"

namespace mlxcel::cuda {
namespace {

/// Enough to begin swaps after every step. On a slower bus they begin less often.
constexpr size_t MostUnderWay = 5;

} // namespace

ExpertCache::Layer::Layer(int experts)
    : entries(experts * sizeof(int)),
      table({reinterpret_cast<int *>(entries.data()), size_t(experts)}) {}

ExpertCache::ExpertCache(const Plan &plan, const Program &admit) : plan(plan) {
  for (const Launch &fetch : admit.launches) {
    const int table = fetch.operands.at(3).buffer;
    Layer &layer =
        layers.try_emplace(table, int(plan.buffers[table].bytes / sizeof(int))).first->second;
    layer.fetches.push_back(fetch);
    byWeight[fetch.operands[0].buffer] = &layer;
  }
}

bool ExpertCache::holds(int weight, int expert) const {
  const auto found = byWeight.find(weight);
  return found != byWeight.end() && found->second->table.holds(expert);
}

ExpertLookups ExpertCache::lookups() const {
  ExpertLookups sum;
  for (const auto &[buffer, layer] : layers) {
    const ExpertLookups own = layer.table.lookups();
    sum = {sum.hits + own.hits, sum.misses + own.misses};
  }
  return sum;
}

void ExpertCache::copy(const Layer &layer, ExpertTable::Swap swap, const Launcher &launcher) const {
  Program program{.mode = Mode::Move, .launches = layer.fetches};
  for (Launch &fetch : program.launches) {
    Operand &from = fetch.operands[0], &to = fetch.operands[2];
    const Buffer &all = plan.buffers[from.buffer], &cached = plan.buffers[to.buffer];
    from.offset = all.bytes / all.slice.experts * swap.expert;
    to.offset = cached.bytes / placesOf(cached) * swap.place;
  }
  launcher.enqueue(program, 1, copies, nullptr);
}

void ExpertCache::fill(const Launcher &launcher) {
  for (auto &[buffer, layer] : layers) {
    const int places = placesOf(plan.buffers[layer.fetches.front().operands[2].buffer]);
    for (int place = 0; place < places; ++place) {
      copy(layer, {place, place}, launcher);
      layer.table.admit({place, place});
    }
  }
  driver().cuStreamSynchronize(copies);
}

void ExpertCache::adapt(const Launcher &launcher, CUstream steps) {
  for (; !copying.empty() && hasHappened(copying.front().awaited); copying.pop_front())
    for (const auto &[layer, swap] : copying.front().each)
      layer->table.admit(swap);

  for (; !evicted.empty() && hasHappened(evicted.front().awaited); evicted.pop_front()) {
    for (const auto &[layer, swap] : evicted.front().each)
      copy(*layer, swap, launcher);
    driver().cuEventRecord(evicted.front().awaited.get(), copies);
    copying.push_back(std::move(evicted.front()));
  }

  if (evicted.size() + copying.size() >= MostUnderWay || !hasHappened(pieceEnded))
    return;
  Swaps begun;
  for (auto &[buffer, layer] : layers)
    if (const std::optional<ExpertTable::Swap> swap = layer.table.evict())
      begun.each.emplace_back(&layer, *swap);
  if (begun.each.empty())
    return;
  driver().cuEventRecord(begun.awaited.get(), steps);
  evicted.push_back(std::move(begun));
}

void ExpertCache::evictNothingDuring(CUstream steps) {
  driver().cuEventRecord(pieceEnded.get(), steps);
}

} // namespace mlxcel::cuda
