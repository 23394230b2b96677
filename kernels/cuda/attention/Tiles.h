// Tiles of keys or values on their way from the cache to the tensor cores, in shared memory. There
// are `Buffers`, of `Count` positions each:
//
//   fetch<Threads>(cache, pages, buffer, side, first, limit)
//       Starts to copy the positions from `first`, leaving out those from `limit` on. `Count` is a
//       power of two, and divides `first` unless there is a window.
//   replace(buffer, first, index, entry)
//       By a warp, after the copies' barrier: makes an entry of the cache the tile's `index`th.
//   open<Threads>(buffer, first)
//       By the whole block, after the copies' barrier. Then `rows(buffer)` is the tile as float16,
//       until another is opened.
//
// `halves` comes last, so that one loop clears its padding and that of the rows that follow it.
#pragma once

#include "kernels/cuda/attention/Cache.h"

namespace mlxcel::kernels::attention {

/// A quantised cache's tiles, as they are stored.
template <typename Shape, int Count, int Buffers>
struct CodeTiles {
  static constexpr u32 Chunks = cacheChunks(Shape::HeadSize);
  static constexpr u32 CodeBytes = entryCodeBytes(Shape::HeadSize, Shape::CacheBits);
  static constexpr u32 CodePitch = sharedCodeBytes(Shape::HeadSize, Shape::CacheBits);
  static constexpr u32 ScalePitch = scalePositions(Count, Shape::Window);

  u8 codes[Buffers][Count][CodePitch];
  u16 scales[Buffers][Chunks][ScalePitch];

  template <int Threads>
  MLXCEL_INLINE void fetch(const Cache<Shape> &cache, const TilePages<Count> &pages, u32 buffer,
                           int side, int first, int limit) {
    constexpr u32 Pieces = CodeBytes / 16, Runs = ScalePitch / ScaleRun;
    const u32 thread = threadIdx.x % Threads;
    const int count = limit - first;
    const auto stored = [&](int index, u32 page) {
      return !TilesArePaged<Shape>
                 ? cache.seenAt(side, first + index)
                 : cache.at(side, Count < CacheBlock ? first + index : index, page);
    };
    if constexpr (TilesArePaged<Shape> && Threads % Pieces == 0 && Threads / Pieces <= CacheBlock &&
                  Threads / Pieces <= Count) {
      // Within a page, a thread's pieces are constant distances apart.
      const u32 row = thread / Pieces;
      u8 *to = codes[buffer][row] + thread % Pieces * 16;
      const u8 *from = computedOnce(stored(0, 0).codes + 16 * thread);
#pragma unroll
      for (int i = 0; i < Count; i += Threads / Pieces)
        if (i < count - int(row))
          copyAsync(to + i * CodePitch, from + u64(pages.of[i / CacheBlock]) * cache.BlockBytes +
                                            i % CacheBlock * CodeBytes);
    } else {
#pragma unroll 1
      for (u32 i = thread; i < Count * Pieces && int(i / Pieces) < count; i += Threads)
        copyAsync(codes[buffer][i / Pieces] + i % Pieces * 16,
                  stored(i / Pieces, pages.at(i / Pieces)).codes + i % Pieces * 16);
    }
    if constexpr (Shape::IsSparse) {
      // A run's scales may be too few for a copy.
#pragma unroll 4
      for (u32 i = thread; i < Chunks * Count; i += Threads)
        if (int(i % Count) < count)
          scales[buffer][i / Count][i % Count] = stored(i % Count, 0).scale(i / Count);
    } else {
#pragma unroll 1
      for (u32 i = thread; i < Chunks * Runs; i += Threads)
        if (const int index = int(i % Runs * ScaleRun) - leadOf(first);
            index < count && index < Count)
          copyAsync(&scales[buffer][i / Runs][i % Runs * ScaleRun],
                    &stored(index, pages.at(index)).scale(i / Runs));
    }
  }

  MLXCEL_INLINE QuantisedEntry entry(u32 buffer, int first, u32 index) {
    return {codes[buffer][index], &scales[buffer][0][leadOf(first) + index], ScalePitch};
  }

  MLXCEL_INLINE void replace(u32 buffer, int first, u32 index, const QuantisedEntry &from) {
    const QuantisedEntry to = entry(buffer, first, index);
#pragma unroll 1
    for (u32 piece = laneIndex(); piece < CodeBytes / 16; piece += 32)
      reinterpret_cast<uint4 *>(to.codes)[piece] =
          reinterpret_cast<const uint4 *>(from.codes)[piece];
    if (laneIndex() < Chunks)
      to.scale(laneIndex()) = from.scale(laneIndex());
  }

private:
  /// The positions ahead of a tile whose scales are copied with its own.
  static MLXCEL_INLINE int leadOf(u32 first) { return Shape::Window != 0 ? first % ScaleRun : 0; }
};

template <typename Shape, int Count, int Buffers, int Bits = Shape::CacheBits>
struct Tiles : CodeTiles<Shape, Count, Buffers> {
  static constexpr int Rows = Count;
  u16 halves[Rows][Pitch<Shape>];

  /// A thread expands 8 codes at a time. What was not fetched becomes rows that nothing weighs.
  template <int Threads>
  MLXCEL_INLINE void open(u32 buffer, int first) {
    constexpr u32 Runs = PaddedSize<Shape> / 8;
#pragma unroll 4
    for (u32 round = 0; round < Count * Runs; round += Threads)
      if (const u32 i = round + threadIdx.x; Count * Runs % Threads == 0 || i < Count * Runs) {
        const QuantisedEntry from = this->entry(buffer, first, i / Runs);
        storeVector(reinterpret_cast<u32 *>(&halves[i / Runs][i % Runs * 8]),
                    expandCodes<Bits>(from.codes + i % Runs * Bits, from.scale(i % Runs / 4)));
      }
    __syncthreads();
  }

  MLXCEL_INLINE u16 *rows(u32) { return halves[0]; }
};

template <typename Shape, int Count, int Buffers>
struct Tiles<Shape, Count, Buffers, 16> {
  static constexpr int Rows = Buffers * Count;
  u16 halves[Rows][Pitch<Shape>];

  template <int Threads>
  MLXCEL_INLINE void fetch(const Cache<Shape> &cache, const TilePages<Count> &pages, u32 buffer,
                           int side, int first, int limit) {
    // A thread's pieces of a row are constant distances apart, and so are its rows in a page.
    constexpr bool InPages = TilesArePaged<Shape> && Size >= 64 && Run == 8;
    constexpr u32 RowThreads = InPages && Threads % Runs == 0 ? Runs : 8;
    const u32 row = threadIdx.x % Threads / RowThreads, column = threadIdx.x % RowThreads * Run;
    u16 *to = rows(buffer) + row * Pitch<Shape> + column;
    const int remaining = limit - first - int(row);
    if constexpr (InPages) {
      static_assert(Threads / RowThreads <= Count);
      const u16 *from[blocksOf(Count)];
#pragma unroll
      for (int block = 0; block < blocksOf(Count); ++block)
        from[block] = computedOnce(cache.at(side, Count < CacheBlock ? first : 0, pages.of[block]) +
                                   (row * Size + column));
#pragma unroll
      for (int i = 0; i < Count; i += Threads / RowThreads)
        if (i < remaining)
          copyRow<RowThreads>(to + i * Pitch<Shape>, from[i / CacheBlock] + i % CacheBlock * Size);
    } else {
#pragma unroll 1
      for (int i = 0; i < remaining && i + row < Count; i += Threads / RowThreads) {
        const u32 position = first + i + row;
        copyRow<RowThreads>(to + i * Pitch<Shape>,
                            (TilesArePaged<Shape> ? cache.at(side, position, pages.at(i + row))
                                                  : cache.seenAt(side, position)) +
                                column);
      }
    }
  }

  MLXCEL_INLINE void replace(u32 buffer, int, u32 index, const u16 *from) {
#pragma unroll 1
    for (u32 column = laneIndex(); column < Size; column += 32)
      halves[buffer * Count + index][column] = from[column];
  }

  template <int Threads>
  MLXCEL_INLINE void open(u32, int) {}

  MLXCEL_INLINE u16 *rows(u32 buffer) { return halves[buffer * Count]; }

private:
  static constexpr u32 Size = Shape::HeadSize, Run = Size % 8 == 0 ? 8 : 1, Runs = Size / Run;

  /// This thread's runs of a row that `RowThreads` share, from its first.
  template <u32 RowThreads>
  static MLXCEL_INLINE void copyRow(u16 *to, const u16 *from) {
#pragma unroll
    for (u32 run = 0; run < Runs; run += RowThreads)
      if (run + RowThreads <= Runs || threadIdx.x % RowThreads < Runs - run) {
        if constexpr (Run == 8)
          copyAsync(to + run * Run, from + run * Run);
        else
          to[run] = from[run];
      }
  }
};

} // namespace mlxcel::kernels::attention
