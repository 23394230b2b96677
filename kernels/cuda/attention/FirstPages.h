// The pages with which a block of decode attention begins.
//
// Its row says which slot and which positions, the page table where they are, and only then can it
// fetch them. While the predecessor streams weights each of those loads takes most of a
// microsecond, and a second one costs a small model 2 % of its speed. So the row's slot is guessed,
// and the start of its table is read together with the row. After a wrong guess the block waits for
// its own pages.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// 32 consecutive blocks' pages, held by a warp: lane l has that of the block whose number is l
/// modulo 32.
struct FirstPages {
  u32 page;

  template <int Count>
  MLXCEL_INLINE TilePages<Count> pagesAt(u32 first) const {
    TilePages<Count> pages;
#pragma unroll
    for (int block = 0; block < blocksOf(Count); ++block)
      pages.of[block] = __shfl_sync(AllLanes, page, (first / CacheBlock + block) % 32);
    return pages;
  }
};

/// A lone sequence has slot 0, with or without drafts, and in a full batch row r has slot r.
template <typename Shape, int Rows>
class TableGuess {
  static constexpr u32 Runs = 8; // Of 32 pages.
  static constexpr u32 RunsEach = Rows == 1 ? Runs : Runs / 2;

public:
  MLXCEL_INLINE TableGuess(const Arguments &args, int row) : batchSlot(row < args.slots ? row : 0) {
#pragma unroll
    for (u32 run = 0; run < Runs; ++run) {
      const Cache<Shape> guessed(args, run < RunsEach ? 0 : batchSlot, 0);
      pages[run] = Shape::Window ? 0 : loadNow(guessed.entryOf(run % RunsEach * 32 + laneIndex()));
    }
  }

  MLXCEL_INLINE FirstPages pagesFrom(const Cache<Shape> &cache, int slot, u32 position) const {
    const u32 first = position / CacheBlock, block = first + (laneIndex() - first) % 32;
    if (Shape::Window != 0 || (slot != 0 && slot != batchSlot) || first + 32 > 32 * RunsEach)
      return {cache.pageOf(block)};
    const u32 own = block / 32 + (slot == 0 ? 0 : RunsEach);
    u32 page = pages[0];
#pragma unroll
    for (u32 run = 1; run < Runs; ++run)
      page = own >= run ? pages[run] : page;
    return {page};
  }

private:
  int batchSlot;
  u32 pages[Runs];
};

} // namespace mlxcel::kernels::attention
