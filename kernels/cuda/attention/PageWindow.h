// The pages that a block of decode attention reads.
//
// Its row says which slot and which positions, the page table where they are, and only then can it
// fetch them. While the predecessor streams weights each of those loads takes most of a
// microsecond, and a second one costs a small model 2 % of its speed. So a lone row is taken to be
// in slot 0, and the start of that slot's table is read together with the row. After a wrong guess
// the block waits for its own pages.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// 32 consecutive blocks' pages, held by a warp: lane l has that of the block whose number is l
/// modulo 32. Most splits need no others, and so no load stands between their copies.
template <typename Shape>
class PageWindow {
public:
  static constexpr int Positions = WindowPositions;

  MLXCEL_INLINE PageWindow(u32 block, u32 page) : block(block), page(page) {}

  template <int Count>
  MLXCEL_INLINE TilePages<Count> pagesAt(u32 first) const {
    TilePages<Count> pages;
#pragma unroll
    for (int i = 0; i < blocksOf(Count); ++i)
      pages.of[i] = __shfl_sync(AllLanes, page, (first / CacheBlock + i) % 32);
    return pages;
  }

  /// A load waits behind the copies in flight, so the next 32 are asked for long before `advance`.
  MLXCEL_INLINE void lookAhead(const Cache<Shape> &cache) { ahead = cache.pageOf(block + 32); }
  MLXCEL_INLINE void advance(const Cache<Shape> &cache) {
    page = ahead;
    block += 32;
    lookAhead(cache);
  }

private:
  u32 block, page, ahead = 0;
};

/// A ring has no table, and with several rows the guess's loads cost more than they save.
template <typename Shape, int Rows>
class TableGuess {
  static constexpr bool Guesses = TilesArePaged<Shape> && Rows == 1;
  static constexpr u32 Runs = 8; // Of 32 pages.

public:
  explicit MLXCEL_INLINE TableGuess(const Arguments &args) {
    const Cache<Shape> guessed(args, 0, 0);
#pragma unroll
    for (u32 run = 0; run < Runs; ++run)
      pages[run] = Guesses ? loadNow(guessed.entryOf(run * 32 + laneIndex())) : 0;
  }

  MLXCEL_INLINE PageWindow<Shape> pagesFrom(const Cache<Shape> &cache, int slot,
                                            u32 position) const {
    const u32 first = position / CacheBlock, block = first + (laneIndex() - first) % 32;
    if (!Guesses || slot != 0 || first + 32 > 32 * Runs)
      return {block, cache.pageOf(block)};
    u32 page = pages[0];
#pragma unroll
    for (u32 run = 1; run < Runs; ++run)
      page = block / 32 >= run ? pages[run] : page;
    return {block, page};
  }

private:
  u32 pages[Runs];
};

} // namespace mlxcel::kernels::attention
