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

/// One sequence's keys and values for one KV head.
template <typename Shape>
class Cache {
  static constexpr u32 Size = Shape::HeadSize;
  static constexpr u32 BlockValues = cacheBlockValues(Shape::KvHeads, Size);

public:
  /// The pages of a tile of `Count` positions. Looking them up takes a trip to memory, so callers
  /// ask for them well before they fetch.
  template <int Count>
  struct Pages {
    u32 of[blocksOf(Count)];
  };

  MLXCEL_INLINE Cache(const Arguments &args, int slot, int kvHead)
      : start(operand<u16>(args, Shape::CacheOperand) +
              u64(slot) * Shape::RingBlocks * BlockValues + kvHead * (2 * CacheBlock * Size)),
        blocks(u32(args.context) / CacheBlock), table(args.pages + slot * blocks) {}

  /// The block that holds a position. A tile may reach past the context, where any will do.
  MLXCEL_INLINE u32 pageOf(u32 position) const {
    const u32 block = position / CacheBlock;
    if constexpr (Shape::Window != 0)
      return block % Shape::RingBlocks;
    else
      return table[block < blocks ? block : 0];
  }

  template <int Count>
  MLXCEL_INLINE Pages<Count> pagesFrom(u32 first) const {
    Pages<Count> pages;
#pragma unroll
    for (int block = 0; block < blocksOf(Count); ++block)
      pages.of[block] = pageOf(first + block * CacheBlock);
    return pages;
  }

  MLXCEL_INLINE u16 *at(int side, u32 position, u32 page) const {
    return start + u64(page) * BlockValues + (side * CacheBlock + position % CacheBlock) * Size;
  }
  MLXCEL_INLINE u16 *at(int side, u32 position) const {
    return at(side, position, pageOf(position));
  }

  /// Starts to copy `Count` positions to shared memory, leaving out those from `limit` on. `Count`
  /// is a power of two, and divides `first` unless there is a window.
  template <int Count, int Threads>
  MLXCEL_INLINE void fetch(u16 *tile, int side, int first, int limit,
                           const Pages<Count> &pages) const {
    constexpr u32 Run = Size % 8 == 0 ? 8 : 1, Runs = Size / Run;
    const u32 thread = threadIdx.x % Threads;
    if constexpr (Shape::Window == 0 && Size >= 64 && Run == 8 && Threads % Runs == 0) {
      // Within a page, a thread's pieces are constant distances apart.
      const u32 row = thread / Runs, column = thread % Runs * Run;
      u16 *to = tile + row * Pitch<Shape> + column;
      const int remaining = limit - first - int(row);
#pragma unroll
      for (int i = 0; i < Count; i += Threads / Runs)
        if (i < remaining)
          copyAsync(to + i * Pitch<Shape>, at(side, first + row, pages.of[i / CacheBlock]) +
                                               column + i % CacheBlock * Size);
    } else {
      const int runs = (limit - first < Count ? limit - first : Count) * int(Runs);
#pragma unroll 1
      for (int i = thread; i < runs; i += Threads) {
        const u32 row = u32(i) / Runs, column = u32(i) % Runs * Run;
        u16 *to = tile + row * Pitch<Shape> + column;
        const u16 *from = at(side, first + row) + column;
        if constexpr (Run == 8)
          copyAsync(to, from);
        else
          *to = *from;
      }
    }
  }

private:
  u16 *start;
  u32 blocks;
  const int *table;
};

/// A job: appends a row's keys or values, a warp a head.
template <typename Shape, typename Hook>
MLXCEL_INLINE void append(const Arguments &args, Side side, int row, int block) {
  const Row &at = args.rows[row];
  writeHeads<Hook, Shape::HeadSize, 0>(args, row, block * JobWarps + warpIndex(), [&](int head) {
    return Cache<Shape>(args, at.slot, head).at(side, at.position);
  });
}

} // namespace mlxcel::kernels::attention
