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
  /// `ids` are the chosen experts, and `warp` counts within the term. The block has tiles
  /// [firstTile, firstTile + tiles).
  MLXCEL_INLINE WeightStream(const Arguments &args, const int *ids, u32 warp, u32 firstTile,
                             u32 tiles)
      : weights(operand<u8>(args, Term::WeightOperand)), ids(ids), origin(firstTile * PerTile) {
    const u32 tasks = tiles * Tile::Split;
    first = warp * tasks / Tile::Warps * PerTask;
    end = (warp + 1) * tasks / Tile::Warps * PerTask;
    ring = sharedMemory() + Tile::RingOffset + warp * Tile::Depth * Product::Bytes;
  }

  /// Fills the ring. Every slot commits a group, even an empty one, so that groups count slabs.
  MLXCEL_INLINE void start() {
#pragma unroll 1
    for (int slot = 0; slot < Tile::Depth; ++slot) {
      fetch(first + slot, slot);
      commitCopies();
    }
  }

  /// Leaves each task's sums in shared memory.
  MLXCEL_INLINE void run(u8 *inputs) {
    Product product;
    u32 slot = 0;
#pragma unroll 1
    for (u32 task = first; task < end; task += PerTask) {
#pragma unroll 1
      for (u32 item = task; item < task + PerTask; ++item) {
        waitForCopies<Tile::Depth - 1>();
        __syncwarp();
        product.add(ring + slot * Product::Bytes, inputs, task % PerTile + (item - task));
        if constexpr (!Tile::Resident) {
          __syncwarp();
          fetch(item + Tile::Depth, slot);
        }
        commitCopies();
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

  MLXCEL_INLINE void fetch(u32 item, u32 slot) {
    if (item < end) {
      // A lane's pieces are a constant distance apart at both ends.
      const u8 *from = Product::source(weights, slabOf(item), laneIndex());
      u8 *to = ring + slot * Product::Bytes + Product::place(laneIndex());
#pragma unroll
      for (int round = 0; 32 * round < Product::Pieces; ++round)
        if (32 * round + 32 <= Product::Pieces || laneIndex() < Product::Pieces % 32)
          copyAsync(to + Product::place(32 * round), from + round * Product::SourceStride,
                    streamingPolicy());
    }
  }

  const u8 *weights;
  const int *ids;
  u8 *ring;
  u32 origin;     // The block's first slab, among all that the term reads.
  u32 first, end; // This warp's, counted from there.
};

} // namespace mlxcel::kernels
