// For many rows: a block's tasks, streamed through a ring of stages in shared memory. A stage holds
// an item, which is one slab of each of the strip's tiles, and then the same columns of each row's
// input.
//
// Each warp multiplies `Tile::WarpTiles` of the tiles by `Tile::WarpRows` of the rows. Those from
// `Tile::FirstFetcher` on fill the ring. Unless that is all of them, they do nothing else, and the
// others never wait for a copy to start.
#pragma once

#include "kernels/cuda/matmul/Products.h"
#include "kernels/cuda/matmul/Work.h"

namespace mlxcel::kernels::matmul {

template <typename Term, typename Tile, typename Input, typename Routing>
class Pipeline {
  using WarpProduct = Product<Term, Input, Tile::WarpTiles, Tile::WarpRows, Tile::RowPitch>;
  using Slab = typename WarpProduct::Slab;
  static constexpr u32 PerStrip = Slab::PerTile;

  static MLXCEL_INLINE auto makeWork(const Arguments &args, u32 block) {
    if constexpr (Term::Routing == Routed::No)
      return DenseWork<Term, Tile>(args, block);
    else
      return RoutedWork<Term, Tile, Routing>(args, block);
  }
  using Work = decltype(makeWork(Arguments(), 0));

public:
  MLXCEL_INLINE Pipeline(const Arguments &args, u32 block)
      : args(args), work(makeWork(args, block)), warp(uniformWarpIndex()) {}

  MLXCEL_INLINE void run() {
    if constexpr (FirstFetcher == 0) {
      fetchAndMultiply();
    } else if (warp >= FirstFetcher) {
      fetchAll();
    } else {
      waitForPredecessor();
      multiplyAll([](u32) { meetBlock(); }, [](u32) {});
    }
  }

private:
  static constexpr bool AsFloats = Term::Format::MultipliesFloats;
  static constexpr u32 Depth = Tile::Depth, WarpTiles = Tile::WarpTiles;
  static constexpr u32 FirstFetcher = Tile::FirstFetcher,
                       Fetchers = Tile::Threads / 32 - FirstFetcher;
  static constexpr u32 ColumnWarps = Tile::BlockTiles / WarpTiles,
                       RowWarps = Tile::BlockRows / Tile::WarpRows;
  static constexpr u32 MatrixTiles = ceilDiv(Term::Rows, TileRows),
                       Strips = ceilDiv(MatrixTiles, Tile::BlockTiles);
  static constexpr u32 WeightBytes = Tile::BlockTiles * Slab::Bytes;
  // Of one row in a stage.
  static constexpr u32 ValueBytes = Slab::Columns * (AsFloats ? 4 : 1),
                       NoteBytes = AsFloats ? 0 : Slab::Columns / 32 * Input::NoteFloats * 4;
  static_assert(ValueBytes + NoteBytes <= Tile::RowPitch);

  static MLXCEL_INLINE u8 *stage(u32 slot) {
    return sharedMemory() + slot * (WeightBytes + Tile::BlockRows * Tile::RowPitch);
  }
  static MLXCEL_INLINE u32 startOf(u32 task) { return taskStart<PerStrip, Work::Tasks>(task); }
  static MLXCEL_INLINE u32 firstTile(u32 strip) { return strip % Strips * Tile::BlockTiles; }
  MLXCEL_INLINE u32 ownTile() const { return warp / RowWarps * WarpTiles; }
  MLXCEL_INLINE u32 ownRow() const { return warp % RowWarps * Tile::WarpRows; }

  MLXCEL_INLINE u32 fetcher() const { return warp - FirstFetcher; }
  static MLXCEL_INLINE u32 nextSlot(u32 slot) { return slot + 1 == Depth ? 0 : slot + 1; }

  /// Calls `before` and `after` around each item, with the slot of the one before it.
  template <typename Before, typename After>
  MLXCEL_INLINE void multiplyAll(Before &&before, After &&after) const {
    WarpProduct product;
    u32 slot = 0;
#pragma unroll 1
    for (u32 task = work.first; task < work.end; ++task) {
      const u32 strip = task / Work::Tasks;
      const bool hasWork = warp < ColumnWarps * RowWarps &&
                           firstTile(strip) + ownTile() < MatrixTiles &&
                           work.isReal(strip / Strips, ownRow());
#pragma unroll 1
      for (u32 slab = 0; slab < startOf(task + 1) - startOf(task); ++slab, slot = nextSlot(slot)) {
        const u32 freed = slot == 0 ? Depth - 1 : slot - 1;
        before(freed);
        if (hasWork) {
          const u8 *inputs = stage(slot) + WeightBytes + ownRow() * Tile::RowPitch;
          product.add(stage(slot) + ownTile() * Slab::Bytes, inputs,
                      reinterpret_cast<const float *>(inputs + ValueBytes));
        }
        after(freed);
      }
      if (hasWork)
        finishTask(strip, task % Work::Tasks, product);
    }
  }

  MLXCEL_INLINE void fetchAll() const {
    Cursor ahead = start();
    u32 freed = Depth - 1;
#pragma unroll 1
    for (u32 item = startOf(work.first); item < startOf(work.end); ++item) {
      waitForCopies<Depth - 2>();
      meetBlock();
      refill(ahead, freed);
      freed = nextSlot(freed);
    }
  }

  /// Warps 4 apart share a scheduler. With a stage to spare, one multiplies while the other
  /// fetches.
  MLXCEL_INLINE void fetchAndMultiply() const {
    Cursor ahead = start();
    const bool refillsLate = Depth > 2 && Fetchers > 4 && warp >= 4;
    multiplyAll(
        [&](u32 freed) {
          waitForCopies<Depth - 2>();
          __syncthreads();
          if (!refillsLate)
            refill(ahead, freed);
        },
        [&](u32 freed) {
          if (refillsLate)
            refill(ahead, freed);
        });
  }

  /// The next item to fetch. It moves on by additions, which are cheap.
  struct Cursor {
    u32 left, strip, inStrip;
    u32 slab;  // Of this warp's first tile, from the tensor's start.
    int tiles; // From that one to the matrix's end.
  };

  MLXCEL_INLINE Cursor cursorAt(u32 left, u32 strip, u32 inStrip) const {
    const u32 tile = firstTile(strip) + fetcher(),
              expert = left > 0 ? work.expert(strip / Strips) : 0;
    return {left, strip, inStrip, (expert * MatrixTiles + tile) * PerStrip + inStrip,
            int(MatrixTiles - tile)};
  }

  MLXCEL_INLINE void advance(Cursor &at) const {
    --at.left;
    ++at.slab;
    if (++at.inStrip == PerStrip)
      at = cursorAt(at.left, at.strip + 1, 0);
  }

  /// Fills all but one stage. Each commits a group, even an empty one, so that groups count items.
  MLXCEL_INLINE Cursor start() const {
    const u32 first = startOf(work.first);
    Cursor inputs = cursorAt(startOf(work.end) - first, first / PerStrip, first % PerStrip);
    Cursor weights = inputs;
#pragma unroll 1
    for (u32 slot = 0; slot + 1 < Depth && weights.left > 0; ++slot, advance(weights))
      fetchWeights(weights, slot);
    waitForPredecessor();
#pragma unroll 1
    for (u32 slot = 0; slot + 1 < Depth; ++slot) {
      if (inputs.left > 0) {
        fetchInputs(inputs, slot);
        advance(inputs);
      }
      commitCopies();
    }
    return weights;
  }

  MLXCEL_INLINE void refill(Cursor &ahead, u32 slot) const {
    if (ahead.left > 0) {
      fetchWeights(ahead, slot);
      fetchInputs(ahead, slot);
      advance(ahead);
    }
    commitCopies();
  }

  MLXCEL_INLINE void fetchWeights(const Cursor &at, u32 slot) const {
#pragma unroll
    for (int tile = 0; tile < Tile::BlockTiles; tile += Fetchers)
      if ((tile + Fetchers <= Tile::BlockTiles || tile + fetcher() < Tile::BlockTiles) &&
          (MatrixTiles % Tile::BlockTiles == 0 || tile < at.tiles))
        Slab::copy(stage(slot) + fetcher() * Slab::Bytes, operand<u8>(args, Term::WeightOperand),
                   at.slab, tile);
  }

  MLXCEL_INLINE void fetchInputs(const Cursor &at, u32 slot) const {
    fetchPieces<ValueBytes / 16>(at, stage(slot) + WeightBytes, [](u8 *record, u32 column) {
      return Input::template values<AsFloats>(record, column);
    });
    if constexpr (!AsFloats)
      fetchPieces<NoteBytes / 16>(
          at, stage(slot) + WeightBytes + ValueBytes, [](u8 *record, u32 column) {
            return reinterpret_cast<u8 *>(Input::notes(record, column / 32));
          });
  }

  /// `Pieces` of 16 bytes for each row, from `source(its record, the item's first column)`.
  template <u32 Pieces, typename Source>
  MLXCEL_INLINE void fetchPieces(const Cursor &at, u8 *to, Source &&source) const {
    constexpr u32 PerRound = 32 * Fetchers / Pieces;
    const u32 thread = threadIdx.x - 32 * FirstFetcher;
    const u32 own = thread / Pieces, piece = 16 * (thread % Pieces);
    to += own * Tile::RowPitch + piece;
#pragma unroll
    for (u32 first = 0; first < Tile::BlockRows; first += PerRound)
      if (first + PerRound <= Tile::BlockRows || own < Tile::BlockRows - first)
        work.withInput(args, at.strip / Strips, first, own, [&](u8 *record, u32 slice) {
          const u32 column = sliceStart<Term>(firstTile(at.strip)) + slice * Input::PaddedSlice +
                             at.inStrip * Slab::Columns;
          copyAsync(to + first * Tile::RowPitch, source(record + piece, column));
        });
  }

  /// A thread's additions to one address keep their order. Made in memory, they take no registers.
  MLXCEL_INLINE void finishTask(u32 strip, u32 task, WarpProduct &product) const {
    const Destination to = work.destination(args, strip, task);
    const u32 firstRow = ownRow() + product.rowOfLane();
    const u32 firstColumn = ownTile() * TileRows + product.columnOfLane();
    const u32 columns = Term::Rows - firstTile(strip) * TileRows;
    const auto eachSum = [&](auto &&keep) {
      product.take([&](u32 row, u32 column, float sum) {
        const int member = work.member(strip / Strips, firstRow + row);
        if (Work::keeps(member) &&
            (Term::Rows % (WarpTiles * TileRows) == 0 || firstColumn + column < columns))
          keep(to.start + (member * to.pitch + firstColumn) + column, sum);
      });
    };
    if (task > 0 && work.adds(strip))
      eachSum([](float *total, float sum) { addToGlobal(total, sum); });
    else
      eachSum([](float *total, float sum) { *total = sum; });
  }

  const Arguments &args;
  const Work work;
  const u32 warp;
};

} // namespace mlxcel::kernels::matmul
