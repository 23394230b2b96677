// One warp's share of a matrix, streamed through its own ring of slabs in shared memory. No other
// warp touches the ring, so the loop has no barrier.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/matvec/Products.h"

namespace mlxcel::kernels {

/// A tile's slabs are cut into `Tile::Split` tasks, whose sums the epilogue adds. Each of the
/// term's warps takes consecutive tasks, and so reads consecutive bytes.
template <typename Term, typename Tile, typename Input, int Rows, int Chosen>
class WeightStream {
public:
  /// `ids` are the chosen experts. The block has tiles [firstTile, firstTile + tiles).
  MLXCEL_INLINE WeightStream(const Arguments &args, const int *ids, u32 firstTile, u32 tiles)
      : weights(operand<u8>(args, Term::WeightOperand)), ids(ids), origin(firstTile * PerTile) {
    const u32 warp = warpIndex() - Tile::FirstWarp, tasks = tiles * Tile::Split;
    first = warp * tasks / Tile::Warps * PerTask;
    end = (warp + 1) * tasks / Tile::Warps * PerTask;
    ring = sharedMemory() + Tile::RingOffset + warp * Tile::Depth * Product::Bytes;
  }

  /// Fills the ring, and asks L2 for the slabs after those.
  MLXCEL_INLINE void start() {
#pragma unroll 1
    for (int slot = 0; slot < Tile::Depth; ++slot)
      fetch(first + slot, slot);
#pragma unroll 1
    for (u32 item = first + Tile::Depth; item < end && item < first + Tile::Depth + Tile::Prefetch;
         ++item)
      for (u32 piece = 4 * laneIndex(); piece < Product::Pieces; piece += 128)
        prefetchToL2(Product::source(weights, slabOf(item), piece));
  }

  /// Leaves each task's sums in shared memory.
  MLXCEL_INLINE void run() {
    Product product;
    if constexpr (Tile::Resident) {
      waitForCopies<0>();
      __syncwarp();
    }
    u32 slot = 0;
#pragma unroll 1
    for (u32 task = first; task < end; task += PerTask) {
#pragma unroll Unroll
      for (u32 item = task; item < task + PerTask; ++item) {
        if constexpr (!Tile::Resident) {
          waitForCopies<Tile::Depth - 1>();
          __syncwarp();
        }
        product.add(ring + slot * Product::Bytes, task % PerTile + (item - task));
        if constexpr (!Tile::Resident) {
          __syncwarp();
          fetch(item + Tile::Depth, slot);
        }
        slot = !Tile::Resident && slot + 1 == Tile::Depth ? 0 : slot + 1;
      }
      product.flush(partials() + task / PerTask * Rows * TileRows);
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
  using Product = decltype(makeProduct<typename Term::Format, Term::Columns, Input, Rows>());
  static constexpr u32 PerTile = Product::PerTile * (Term::Routing == Routed::Summed ? Chosen : 1);
  static constexpr u32 PerTask = PerTile / Tile::Split;
  static constexpr u32 PerExpert = ceilDiv(Term::Rows, TileRows) * Product::PerTile;
  static constexpr int Unroll = Rows == 1 && PerTask % 2 == 0 && Tile::Resident ? 2 : 1;

  static MLXCEL_INLINE float *partials() {
    return reinterpret_cast<float *>(sharedMemory() + Tile::PartialsOffset);
  }

  MLXCEL_INLINE u32 slabOf(u32 item) const {
    const u32 at = origin + item;
    if constexpr (Term::Routing == Routed::Each)
      return ids[at / PerExpert] * PerExpert + at % PerExpert;
    if constexpr (Term::Routing == Routed::Summed)
      return ids[at % PerTile / Product::PerTile] * PerExpert + at / PerTile * Product::PerTile +
             at % Product::PerTile;
    return at;
  }

  /// Always commits a group, so that counting groups counts slabs.
  MLXCEL_INLINE void fetch(u32 item, u32 slot) {
    if (item < end) {
      const u32 slab = slabOf(item);
#pragma unroll
      for (int from = 0; from < Product::Pieces; from += 32)
        if (const u32 piece = from + laneIndex();
            from + 32 <= Product::Pieces || piece < Product::Pieces)
          copyAsync(ring + slot * Product::Bytes + Product::place(piece),
                    Product::source(weights, slab, piece), streamingPolicy());
    }
    commitCopies();
  }

  const u8 *weights;
  const int *ids;
  u8 *ring;
  u32 origin;     // The block's first slab, among all that the term reads.
  u32 first, end; // This warp's, counted from there.
};

} // namespace mlxcel::kernels
