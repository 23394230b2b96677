#pragma once

#include "runtime/state/PagePool.h"

namespace mlxcel::state {

/// One sequence's pages, and its row of the page table.
class PageList {
public:
  /// `table` is where that row begins.
  PageList(PagePool &pool, Executor &executor, BufferRange table)
      : pool(pool), executor(executor), table(table) {}
  ~PageList() { assign({}); }
  PageList(const PageList &) = delete;
  PageList &operator=(const PageList &) = delete;

  std::span<const PageRef> pages() const { return list; }
  /// Takes these pages in place of its own. It holds none of them until `reserve`.
  void assign(std::vector<PageRef> shared);

  /// Holds all its pages, with positions [from, to) in pages that it may write. It does so only if
  /// that leaves `spare` pages for others.
  bool reserve(int from, int to, int spare = 0);
  /// Lets the pool use its pages' places until the next `reserve`. Their contents are kept.
  void suspend();

  /// How many leading positions a drafter's cache has filled.
  int drafted() const;
  void markDrafted(int from, int to);

private:
  bool mustCopy(int block, int from) const;
  bool holdAll();
  void place(int block, PageRef page);
  void writeTable();

  PagePool &pool;
  Executor &executor;
  BufferRange table;
  std::vector<PageRef> list;
  bool isHeld = false;
  int firstUnwritten = 0; // The table is up to date below this block.
};

} // namespace mlxcel::state
