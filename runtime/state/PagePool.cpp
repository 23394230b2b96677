#include "runtime/state/PagePool.h"

#include "runtime/support/Memory.h"

#include <algorithm>
#include <utility>

namespace mlxcel::state {
namespace {

/// Growing stalls a GPU, so it takes this many pages at least, or a quarter of those it has.
constexpr int LeastGrowth = 16;
/// A suspended sequence leaves the machine this much.
constexpr uint64_t HostReserve = 512 << 20;

std::vector<Places::Part> pagedBuffers(const Plan &plan) {
  std::vector<Places::Part> parts;
  for (int index = 0; index < std::ssize(plan.buffers); ++index)
    if (plan.buffers[index].isPaged())
      parts.push_back({index, plan.buffers[index].state.bytes});
  return parts;
}

} // namespace

Page::~Page() {
  pool.hostUsed -= saved.bytes.size();
  if (where < 0)
    return;
  if (holders)
    --pool.held;
  else
    pool.idle.erase(inIdle);
  pool.places.give(where);
}

PagePool::PagePool(Device &device, Executor &executor, const Plan &plan, int pages,
                   uint64_t idleBytes, uint64_t hostBytes)
    : executor(executor), places(device, executor, pagedBuffers(plan), pages),
      idlePages(idleBytes / std::max<uint64_t>(places.bytesEach(), 1)), hostLimit(hostBytes) {
  grow();
}

bool PagePool::grow() { return places.grow(std::max(LeastGrowth, places.committed() / 4)); }

std::optional<int> PagePool::takePlace() {
  for (;;) {
    if (const std::optional<int> place = places.take())
      return place;
    const bool mayGrow = idle.empty() || uint64_t(places.committed() - mostHeld) < idlePages;
    if (mayGrow && grow())
      continue;
    if (idle.empty())
      return std::nullopt;
    const bool fitsOnHost = hostUsed + places.bytesEach() <= hostLimit;
    if (!fitsOnHost && forgetPage && forgetPage())
      continue;
    if (!copyOut(*idle.front()) && !grow())
      return std::nullopt;
  }
}

/// Past the limit only suspended sequences' pages are left, and those must not be lost.
bool PagePool::copyOut(Page &page) {
  const uint64_t bytes = places.bytesEach();
  if (hostUsed + bytes > hostLimit && availableMemory() < bytes + HostReserve)
    return false;
  page.saved = executor.stash(places.spansOf(page.where));
  idle.erase(page.inIdle);
  places.give(std::exchange(page.where, -1));
  hostUsed += bytes;
  ++copiedOut;
  return true;
}

PageRef PagePool::allocate() {
  const std::optional<int> place = takePlace();
  if (!place)
    return nullptr;
  countHeld();
  return std::make_shared<Page>(*this, *place);
}

PageRef PagePool::copy(const Page &source) {
  PageRef page = allocate();
  if (page)
    for (const auto [buffer, size] : places.parts())
      executor.copy({buffer, size * page->where}, {buffer, size * source.where}, size);
  return page;
}

bool PagePool::hold(Page &page) {
  if (page.where < 0) {
    const std::optional<int> place = takePlace();
    if (!place)
      return false;
    page.where = *place;
    countHeld();
    ++page.holders;
    hostUsed -= page.saved.bytes.size();
    executor.restore(std::exchange(page.saved, {}), places.spansOf(page.where));
  } else if (page.holders++ == 0) {
    idle.erase(page.inIdle);
    countHeld();
  }
  return true;
}

void PagePool::letGo(Page &page) {
  if (--page.holders > 0)
    return;
  page.inIdle = idle.insert(idle.end(), &page);
  --held;
}

} // namespace mlxcel::state
