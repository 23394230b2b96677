// For a few rows: a warp's share of a matrix, streamed through its own ring of slabs in shared
// memory. No other warp touches the ring, so the loop has no barrier.
#pragma once

#include "kernels/cuda/matmul/Products.h"

namespace mlxcel::kernels::matmul {

/// A tile's slabs are cut into `Tile::Split` tasks, whose sums the epilogue adds. Each of the
/// term's warps takes consecutive tasks, and so reads consecutive bytes.
template <typename Term, typename Tile, typename Input, typename Routing, int Rows, int Pitch>
class WeightStream {
public:
  /// `ids` are the chosen experts, and `warp` counts within the term. The block has tiles
  /// [firstTile, firstTile + tiles).
  MLXCEL_INLINE WeightStream(const Arguments &args, const int *ids, u32 warp, u32 firstTile,
                             u32 tiles)
      : weights(operand<u8>(args, Term::WeightOperand)), ids(ids), origin(firstTile * PerTile) {
    const u32 tasks = tiles * Tile::Split;
    firstTask = warp * tasks / Tile::Warps;
    first = startOf(firstTask);
    end = startOf((warp + 1) * tasks / Tile::Warps);
    ring = sharedMemory() + Tile::RingOffset + warp * Tile::Depth * Slab::Bytes;
  }

  /// Fills the ring. Every slot commits a group, even an empty one, so that groups count slabs.
  MLXCEL_INLINE void start() {
#pragma unroll 1
    for (int slot = 0; slot < Tile::Depth; ++slot) {
      fetch(first + slot, slot);
      commitCopies();
    }
  }

  /// Asks L2 for the first slab. That keeps memory busy until the inputs are there, and asking for
  /// more delays them.
  MLXCEL_INLINE void prefetch() const {
    if (first < end && isChosen(first))
      Slab::prefetch(weights, slabOf(first));
  }

  /// Leaves each task's sums in shared memory.
  MLXCEL_INLINE void run(u8 *record) {
    WarpProduct product;
    u32 slot = 0;
#pragma unroll 1
    for (u32 task = firstTask, start = first; start < end; start += slabsOf(task++)) {
#pragma unroll 1
      for (u32 inTask = 0; inTask < slabsOf(task); ++inTask) {
        waitForCopies<Tile::Depth - 1>();
        __syncwarp();
        const u32 column =
            sliceStart<Term>((origin + start) / PerTile) + columnOf(start % PerTile + inTask);
        if (isChosen(start + inTask))
          product.add(ring + slot * Slab::Bytes,
                      Input::template values<Term::Format::MultipliesFloats>(record, column),
                      Input::notes(record, column / 32));
        if constexpr (!Tile::Resident) {
          __syncwarp();
          fetch(start + inTask + Tile::Depth, slot);
        }
        commitCopies();
        slot = !Tile::Resident && slot + 1 == Tile::Depth ? 0 : slot + 1;
      }
      product.take([&](u32 row, u32 column, float sum) {
        row += Rows > 1 ? product.rowOfLane() : 0;
        partials()[(task * Rows + row) * TileRows + product.columnOfLane() + column] = sum;
      });
    }
  }

  /// After a barrier: the result for one of the block's columns.
  static MLXCEL_INLINE float result(u32 row, u32 column) {
    const float *sums =
        partials() + (column / TileRows * Tile::Split * Rows + row) * TileRows + column % TileRows;
    float total = sums[0];
#pragma unroll
    for (int task = 1; task < Tile::Split; ++task)
      total += sums[task * Rows * TileRows];
    return total;
  }

private:
  using WarpProduct = Product<Term, Input, 1, Rows, Pitch>;
  using Slab = typename WarpProduct::Slab;
  static constexpr u32 PerTile =
      Slab::PerTile * (Term::Routing == Routed::Summed ? Routing::Count : 1);
  static constexpr u32 PerExpert = ceilDiv(Term::Rows, TileRows) * Slab::PerTile;

  static MLXCEL_INLINE u32 startOf(u32 task) { return taskStart<PerTile, Tile::Split>(task); }
  static MLXCEL_INLINE u32 slabsOf(u32 task) { return startOf(task + 1) - startOf(task); }

  static MLXCEL_INLINE float *partials() {
    return reinterpret_cast<float *>(sharedMemory() + Tile::PartialsOffset);
  }

  /// Of the input, for a tile's `index`th slab.
  static MLXCEL_INLINE u32 columnOf(u32 index) {
    constexpr u32 Gap = Input::PaddedSlice - Slab::PerTile * Slab::Columns;
    return index * Slab::Columns +
           (Term::Routing == Routed::Summed ? index / Slab::PerTile * Gap : 0);
  }

  MLXCEL_INLINE int expertOf(u32 item) const {
    const u32 at = origin + item;
    return ids[Term::Routing == Routed::Each ? at / PerExpert : at % PerTile / Slab::PerTile];
  }

  MLXCEL_INLINE bool isChosen(u32 item) const {
    return !Routing::Partial || Term::Routing == Routed::No || expertOf(item) >= 0;
  }

  MLXCEL_INLINE u32 slabOf(u32 item) const {
    const u32 at = origin + item;
    if constexpr (Term::Routing == Routed::Each)
      return expertOf(item) * PerExpert + at % PerExpert;
    if constexpr (Term::Routing == Routed::Summed)
      return expertOf(item) * PerExpert + at / PerTile * Slab::PerTile + at % Slab::PerTile;
    return at;
  }

  MLXCEL_INLINE void fetch(u32 item, u32 slot) {
    if (item < end && isChosen(item))
      Slab::copy(ring + slot * Slab::Bytes, weights, slabOf(item));
  }

  const u8 *weights;
  const int *ids;
  u8 *ring;
  u32 origin; // The block's first slab, among all that the term reads.
  u32 firstTask;
  u32 first, end; // This warp's, counted from there.
};

} // namespace mlxcel::kernels::matmul
