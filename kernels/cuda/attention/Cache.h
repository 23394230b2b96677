// The KV cache on a GPU. A block is [KV head][keys, values][position][column], with no
// values if it is latent. Keys or values that are quantised end in float16 scales[chunk][position].
#pragma once

#include "kernels/common/AttentionTiles.h"
#include "kernels/common/Shapes.h"
#include "kernels/common/Slabs.h"
#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/attention/RoundedHead.h"

namespace mlxcel::kernels::attention {

enum Side { Keys, Values };

template <typename Shape>
constexpr int PaddedSize = paddedSize(Shape::HeadSize);
template <typename Shape>
constexpr int Pitch = sharedRowBytes(Shape::HeadSize) / 2;

/// Whether a tile lies in a few whole pages, and not round a ring or in runs far apart.
template <typename Shape>
constexpr bool TilesArePaged = Shape::Window == 0 && !Shape::IsSparse;

/// What a block keeps in shared memory, besides the places of its runs.
template <typename Shape, typename Shared, int Bytes>
MLXCEL_INLINE Shared &sharedAfterPlaces() {
  constexpr int Offset = placesBytes(Shape::Runs::Count);
  static_assert(Offset + sizeof(Shared) <= Bytes);
  return *reinterpret_cast<Shared *>(sharedMemory() + Offset);
}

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

  /// That of the `index`th position. Indexing would move them from registers to memory.
  MLXCEL_INLINE u32 at(int index) const {
    u32 page = of[0];
#pragma unroll
    for (int block = 1; block < blocksOf(Count); ++block)
      page = index >= block * CacheBlock ? of[block] : page;
    return page;
  }
};

/// One sequence's keys and values for one KV head.
template <typename Shape>
class Cache {
  static constexpr u32 Size = Shape::HeadSize;
  static constexpr u32 CodeBytes = entryCodeBytes(Size, Shape::CacheBits),
                       ScaleBytes = entryScaleBytes(Size, Shape::CacheBits);

public:
  static constexpr u32 BlockBytes =
      cacheBlockBytes(Shape::KvHeads, Size, Shape::CacheBits, Shape::Sides);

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

  /// A `u16 *` to its float16, or a `QuantisedEntry`.
  MLXCEL_INLINE auto at(int side, u32 position, u32 page) const {
    u8 *block = start + u64(page) * BlockBytes;
    const u32 index = position % CacheBlock;
    if constexpr (Shape::CacheBits == 16) {
      return reinterpret_cast<u16 *>(block) + (side * CacheBlock + index) * Size;
    } else {
      u8 *codes = block + side * CacheBlock * (CodeBytes + ScaleBytes);
      return QuantisedEntry{codes + index * CodeBytes,
                            reinterpret_cast<u16 *>(codes + CacheBlock * CodeBytes) + index,
                            CacheBlock};
    }
  }
  MLXCEL_INLINE auto at(int side, u32 position) const {
    return at(side, position, pageOf(position / CacheBlock));
  }

  /// By the whole block, after the wait and before any `seenAt` of sparse attention.
  template <int Threads>
  MLXCEL_INLINE void findRuns(const Arguments &args, int row) const {
    using Runs = typename Shape::Runs;
#pragma unroll
    for (u32 first = 0; first <= Runs::Count; first += Threads)
      if (const u32 index = first + threadIdx.x; index <= Runs::Count) {
        const u32 position = Runs::start(args, row, index);
        places()[index] = pageOf(position / CacheBlock) * CacheBlock + position % CacheBlock;
      }
    __syncthreads();
  }

  /// As `at`, for the `index`th position that the row sees, unless `TilesArePaged`.
  MLXCEL_INLINE auto seenAt(int side, u32 index) const {
    if constexpr (Shape::IsSparse) {
      const u32 place = places()[index / Shape::Runs::Span] + index % Shape::Runs::Span;
      return at(side, place, place / CacheBlock);
    } else {
      return at(side, index);
    }
  }

private:
  static MLXCEL_INLINE u32 *places() { return reinterpret_cast<u32 *>(sharedMemory()); }

  u8 *start;
  u32 blocks;
  const int *table;
};

/// A job: appends a row's keys or values, a warp a head.
template <typename Shape, typename Hook>
MLXCEL_INLINE void append(const Arguments &args, Side side, int row, int block) {
  const Row &at = args.rows[row];
  const int kvHead = block * JobWarps + warpIndex();
  if (kvHead >= Shape::KvHeads)
    return;
  Head<Hook, Shape::HeadSize> head(args, row, kvHead);
  asCached<Shape::CacheBits>(head, Shape::MixesKeys && side == Keys)
      .write(Cache<Shape>(args, at.slot, kvHead).at(side, placeOf(at)));
  head.store(args);
}

} // namespace mlxcel::kernels::attention
