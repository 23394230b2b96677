// The pages of the KV cache. A page is `kernels::CacheBlock` positions of every paged buffer.
//
//             hold                       its place is needed
//   held  <---------->  idle, on the device  ------------->  in host memory
//     ^       letGo                                                 |
//     +------------------------------ hold -------------------------+
//
// A page lives for as long as a sequence or the prefix tree refers to it.
#pragma once

#include "runtime/state/Places.h"

#include <list>

namespace mlxcel::state {

class PagePool;

class Page {
public:
  explicit Page(PagePool &pool, int place) : pool(pool), where(place) {}
  ~Page();
  Page(const Page &) = delete;
  Page &operator=(const Page &) = delete;

  /// Its number in the page table. Negative while it is in host memory.
  int place() const { return where; }
  bool isHeld() const { return holders > 0; }

  int sequences = 0;   // That have it in their list, suspended ones too.
  int published = 0;   // Leading positions that the prefix tree relies on.
  int draftedRows = 0; // Leading positions that a drafter's cache has filled.

private:
  friend PagePool;

  PagePool &pool;
  int where;
  int holders = 1;
  std::list<Page *>::iterator inIdle; // While it is on the device and not held.
  Stash saved;
};

using PageRef = std::shared_ptr<Page>;

struct PoolUse {
  int held = 0;      // By running sequences, each page counted once.
  int committed = 0; // That have memory on the device.
  int most = 0;
  uint64_t copiedOut = 0; // So far.
};

class PagePool {
public:
  /// The pool grows to `idleBytes` more than sequences have ever held at once. After that idle
  /// pages make room: they move to `hostBytes` of host memory, or are forgotten.
  PagePool(Device &device, Executor &executor, const Plan &plan, int pages, uint64_t idleBytes,
           uint64_t hostBytes);

  /// Asked to drop a page that no sequence has, and says whether there was one.
  std::function<bool()> forgetPage;

  PoolUse use() const { return {held, places.committed(), places.most(), copiedOut}; }
  /// How many more pages may be held.
  int obtainable() const { return places.most() - held; }

  /// A held page with any contents, or with those of a held one. Null if there is no memory.
  PageRef allocate();
  PageRef copy(const Page &source);

  /// Keeps a page on the device, and brings it back first if need be. False if there is no memory.
  bool hold(Page &page);
  void letGo(Page &page);

private:
  friend Page;

  std::optional<int> takePlace();
  bool grow();
  bool copyOut(Page &page);
  void countHeld() { mostHeld = std::max(mostHeld, ++held); }

  Executor &executor;
  Places places;
  uint64_t idlePages, hostLimit, hostUsed = 0, copiedOut = 0;
  int held = 0, mostHeld = 0;
  std::list<Page *> idle; // The longest idle first.
};

} // namespace mlxcel::state
