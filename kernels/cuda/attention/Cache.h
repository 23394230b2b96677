// The KV cache on a GPU. A block is [KV head][keys, values][position][column].
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Head.h"
#include "kernels/cuda/Jobs.h"

namespace mlxcel::kernels::attention {

enum Side { Keys, Values };

/// In shared memory a head is padded with zeros to whole fragments. The 16 bytes after that put
/// the rows of a fragment in different banks.
template <typename Shape>
constexpr int PaddedSize = roundUp(Shape::HeadSize, 32);
template <typename Shape>
constexpr int Pitch = PaddedSize<Shape> + 8;

/// Below every score, and finite, so that the difference of two maxima is never NaN.
constexpr float LowestScore = -3.0e38F;

template <typename Shape>
MLXCEL_INLINE int firstVisible(int end) {
  return Shape::Window && end > Shape::Window ? end - Shape::Window : 0;
}

template <typename Shape, int Threads, int Rows>
MLXCEL_INLINE void clearPadding(u16 *shared) {
  constexpr int Extra = PaddedSize<Shape> - Shape::HeadSize;
  if constexpr (Extra > 0)
    for (int i = threadIdx.x; i < Rows * Extra; i += Threads)
      shared[i / Extra * Pitch<Shape> + Shape::HeadSize + i % Extra] = 0;
}

/// The pages of a tile of `Count` positions.
template <int Count>
struct TilePages {
  u32 of[blocksOf(Count)];
};

/// One sequence's keys and values for one KV head.
template <typename Shape>
class Cache {
  static constexpr u32 Size = Shape::HeadSize;
  static constexpr u32 BlockBytes = cacheBlockValues(Shape::KvHeads, Size) * sizeof(u16);

public:
  MLXCEL_INLINE Cache(const Arguments &args, int slot, int kvHead)
      : start(operand<u8>(args, Shape::CacheOperand) + u64(slot) * Shape::RingBlocks * BlockBytes +
              kvHead * (BlockBytes / Shape::KvHeads)),
        blocks(u32(args.context) / CacheBlock), table(args.pages + slot * blocks) {}

  /// A tile may reach past the context, where any page will do.
  MLXCEL_INLINE const int *entryOf(u32 block) const { return table + (block < blocks ? block : 0); }

  /// In a ring, the block of the slot.
  MLXCEL_INLINE u32 pageOf(u32 block) const {
    if constexpr (Shape::Window != 0)
      return block % Shape::RingBlocks;
    else
      return *entryOf(block);
  }

  /// A load waits behind the copies in flight, so callers ask for these a whole tile early.
  template <int Count>
  MLXCEL_INLINE TilePages<Count> pagesAt(u32 first) const {
    TilePages<Count> pages;
#pragma unroll
    for (int block = 0; block < blocksOf(Count); ++block)
      pages.of[block] = pageOf(first / CacheBlock + block);
    return pages;
  }

  MLXCEL_INLINE u16 *at(int side, u32 position, u32 page) const {
    return reinterpret_cast<u16 *>(start + u64(page) * BlockBytes) +
           (side * CacheBlock + position % CacheBlock) * Size;
  }
  MLXCEL_INLINE u16 *at(int side, u32 position) const {
    return at(side, position, pageOf(position / CacheBlock));
  }

private:
  u8 *start;
  u32 blocks;
  const int *table;
};

/// Starts to copy `Count` positions from `first` to shared memory, by `Threads` threads, leaving
/// out those from `limit` on. `Count` is a power of two, and divides `first` unless there is a
/// window.
template <int Count, int Threads, typename Shape>
MLXCEL_INLINE void fetchTile(const Cache<Shape> &cache, const TilePages<Count> &pages, u16 *tile,
                             int side, int first, int limit) {
  constexpr u32 Size = Shape::HeadSize, Run = Size % 8 == 0 ? 8 : 1, Runs = Size / Run;
  const u32 thread = threadIdx.x % Threads;
  if constexpr (Shape::Window == 0 && Size >= 64 && Run == 8 && Threads % Runs == 0) {
    // Within a page, a thread's pieces are constant distances apart.
    const u32 row = thread / Runs, column = thread % Runs * Run;
    u16 *to = tile + row * Pitch<Shape> + column;
    const u16 *from[blocksOf(Count)];
#pragma unroll
    for (int block = 0; block < blocksOf(Count); ++block)
      from[block] = computedOnce(cache.at(side, Count < CacheBlock ? first : 0, pages.of[block]) +
                                 thread * Run);
    const int remaining = limit - first - int(row);
#pragma unroll
    for (int i = 0; i < Count; i += Threads / Runs)
      if (i < remaining)
        copyAsync(to + i * Pitch<Shape>, from[i / CacheBlock] + i % CacheBlock * Size);
  } else {
    const int runs = (limit - first < Count ? limit - first : Count) * int(Runs);
#pragma unroll 1
    for (int i = thread; i < runs; i += Threads) {
      const u32 row = u32(i) / Runs, column = u32(i) % Runs * Run;
      u16 *to = tile + row * Pitch<Shape> + column;
      const u16 *from = cache.at(side, first + row) + column;
      if constexpr (Run == 8)
        copyAsync(to, from);
      else
        *to = *from;
    }
  }
}

/// A job: appends a row's keys or values, a warp a head.
template <typename Shape, typename Hook>
MLXCEL_INLINE void append(const Arguments &args, Side side, int row, int block) {
  const Row &at = args.rows[row];
  writeHeads<Hook, Shape::HeadSize, 0>(args, row, block * JobWarps + warpIndex(), [&](int head) {
    return Cache<Shape>(args, at.slot, head).at(side, at.position);
  });
}

} // namespace mlxcel::kernels::attention
