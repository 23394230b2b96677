#include "runtime/state/PageList.h"

#include <algorithm>
#include <utility>

namespace mlxcel::state {

using kernels::CacheBlock;

void PageList::assign(std::vector<PageRef> shared) {
  suspend();
  for (const PageRef &page : shared)
    ++page->sequences;
  for (const PageRef &page : std::exchange(list, std::move(shared)))
    --page->sequences;
}

/// The last page first, so that the pool evicts a text from its end.
void PageList::suspend() {
  if (std::exchange(isHeld, false))
    for (auto page = list.rbegin(); page != list.rend(); ++page)
      pool.letGo(**page);
}

/// Those on the device first, or bringing back the others could evict them.
bool PageList::holdAll() {
  std::vector<PageRef> order = list;
  std::ranges::partition(order, [](const PageRef &page) { return page->place() >= 0; });
  for (size_t done = 0; done < order.size(); ++done)
    if (!pool.hold(*order[done])) {
      while (done > 0)
        pool.letGo(*order[--done]);
      return false;
    }
  isHeld = true;
  firstUnwritten = 0;
  return true;
}

/// A page is written in place only where nobody else can be reading or writing it.
bool PageList::mustCopy(int block, int from) const {
  const Page &page = *list[block];
  return page.sequences > 1 || std::max(from - block * CacheBlock, 0) < page.published;
}

void PageList::place(int block, PageRef page) {
  ++page->sequences;
  if (block == std::ssize(list))
    list.emplace_back();
  if (const PageRef old = std::exchange(list[block], std::move(page))) {
    --old->sequences;
    pool.letGo(*old);
  }
  firstUnwritten = std::min(firstUnwritten, block);
}

void PageList::writeTable() {
  std::vector<int> places;
  for (const PageRef &page : pages().subspan(firstUnwritten))
    places.push_back(page->place());
  if (!places.empty())
    executor.write({table.buffer, table.offset + sizeof(int) * firstUnwritten},
                   std::as_bytes(std::span(places)));
  firstUnwritten = int(list.size());
}

bool PageList::reserve(int from, int to, int spare) {
  const int first = from / CacheBlock, last = from < to ? kernels::blocksOf(to) : first;
  const auto needsPage = [&](int block) {
    return block >= std::ssize(list) || mustCopy(block, from);
  };
  int needed = isHeld ? 0 : int(std::ranges::count(list, false, &Page::isHeld));
  for (int block = first; block < last; ++block)
    needed += needsPage(block);
  if (needed > 0 && needed + spare > pool.obtainable())
    return false;
  if (!isHeld && !holdAll())
    return false;

  int block = first;
  for (; block < last; ++block) {
    if (!needsPage(block))
      continue;
    const int kept = block < std::ssize(list) ? std::max(from - block * CacheBlock, 0) : 0;
    PageRef page = kept ? pool.copy(*list[block]) : pool.allocate();
    if (!page)
      break;
    page->draftedRows = kept ? std::min(list[block]->draftedRows, kept) : 0;
    place(block, std::move(page));
  }
  writeTable();
  return block == last;
}

int PageList::drafted() const {
  int rows = 0;
  for (const PageRef &page : list) {
    rows += page->draftedRows;
    if (page->draftedRows < CacheBlock)
      break;
  }
  return rows;
}

void PageList::markDrafted(int from, int to) {
  for (int block = from / CacheBlock; block * CacheBlock < to; ++block) {
    int &rows = list.at(block)->draftedRows;
    rows = std::clamp(to - block * CacheBlock, rows, CacheBlock);
  }
}

} // namespace mlxcel::state
