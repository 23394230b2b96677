// The part of a chunk's work that needs no state, so that all chunks can do it at once.
//
// Position t adds delta[t] * key[t] to the state. Let D[t][s] be the product of the decays after s,
// up to t, and let S be the state before the chunk. Then, with sums over s:
//
//   result[t] = decaySinceStart[t] * S query[t] + sum of scores[t][s] * delta[s]
//   S'        = decaySinceStart[last] * S + sum of decayToEnd[s] * delta[s] * key[s]
//
// where scores[t][s] = D[t][s] * query[t] . key[s]. Without a rate, delta is the value. With one,
//
//   delta[t] = rate[t] * (miss[t] - sum over s < t of D[t][s] * key[t] . key[s] * delta[s])
//   miss[t]  = value[t] - decaySinceStart[t] * S key[t]
//
// which is a triangular system, and delta = solver * miss. Decays are only ever multiplied, so any
// of them may be zero.
#pragma once

#include "kernels/cuda/recurrence/Staging.h"

namespace mlxcel::kernels::recurrence {

/// The 16 by 16 operand of an `mma`, in two parts.
struct SplitMatrix {
  u32 high[4], low[4];

  MLXCEL_INLINE SplitMatrix() {}

  /// From two results that lie side by side.
  MLXCEL_INLINE SplitMatrix(const float (&left)[4], const float (&right)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float (&from)[4] = i < 2 ? left : right;
      const SplitPair split(from[i % 2 * 2], from[i % 2 * 2 + 1]);
      high[i] = split.high;
      low[i] = split.low;
    }
  }

  /// `other` is the high part's two registers, and then the low part's. The product of the two low
  /// parts is too small to count.
  MLXCEL_INLINE void multiply(float (&sums)[4], const u32 (&other)[4]) const {
    mmaBFloat(sums, low, other[0], other[1]);
    mmaBFloat(sums, high, other[2], other[3]);
    mmaBFloat(sums, high, other[0], other[1]);
  }
};

/// One warp makes a chunk's `ChunkMixing` for `Tile::SharingHeads` heads of one key head.
template <typename Shape, typename Tile>
class Chunk {
  using Staged = Staging<Shape, Tile>;
  using Square = float[ChunkRows][ChunkRows];
  static constexpr bool HasRate = Shape::Rate::Width != 0;
  static_assert(2 * sizeof(Square) == MixingWorkBytes);

public:
  /// Grid x counts chunks, and y runs of heads.
  static MLXCEL_INLINE void mix(const Arguments &args) {
    waitForPredecessor();
    constexpr u32 Group = Shape::Heads / Shape::KeyHeads;
    const u32 first = (blockIdx.y * JobWarps + warpIndex()) * Tile::SharingHeads;
    if (first >= Shape::Heads)
      return;
    Chunk chunk(args, first / Group);
    chunk.multiplyKeys();
#pragma unroll 1
    for (int index = 0; index < Tile::SharingHeads; ++index)
      chunk.mixHead(Shape::head(first / Group, first % Group + index));
  }

private:
  MLXCEL_INLINE Chunk(const Arguments &args, int keyHead)
      : args(args), keyHead(keyHead),
        scores(reinterpret_cast<Square *>(sharedMemory())[2 * warpIndex()]), solver((&scores)[1]) {}

  /// Lanes s and 16 + s both hold column s of each matrix.
  MLXCEL_INLINE void mixHead(int head) {
    ChunkMixing &mixing = Staged::mixing(args, blockIdx.x, head);
    const int own = laneIndex() % ChunkRows;
    const bool isReal = blockIdx.x * ChunkRows + own < u32(args.rowCount);
    const auto gates =
        loadVector<2>(Staged::gates(args, Staged::rowOf(args, blockIdx.x, own), head));
    shareProducts();

    float sinceOwn = 0, sinceStart = 1;
#pragma unroll
    for (int t = 0; t < ChunkRows; ++t) {
      const float decay = __shfl_sync(AllLanes, isReal ? gates.at[0] : 1.0F, t);
      sinceOwn = t == own ? 1.0F : sinceOwn * decay;
      sinceStart *= t <= own ? decay : 1.0F;
      if (HasRate || laneIndex() < ChunkRows)
        (laneIndex() < ChunkRows ? scores : solver)[t][own] *= sinceOwn;
    }
    if (laneIndex() < ChunkRows) {
      mixing.decaySinceStart[own] = sinceStart;
      mixing.decayToEnd[own] = isReal ? sinceOwn : 0.0F;
    }
    __syncwarp();
    write(scores, mixing.scores);
    if constexpr (HasRate) {
      solve(gates.at[1]);
      write(solver, mixing.solver);
    }
  }

  MLXCEL_INLINE void multiplyKeys() {
#pragma unroll 4
    for (int column = 0; column < Staged::KeyPitch; column += 16) {
      const SplitMatrix keys = load<false>(column), queries = load<true>(column);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 some[4] = {keys.high[half], keys.high[2 + half], keys.low[half],
                             keys.low[2 + half]};
        queries.multiply(byQueries[half], some);
        if constexpr (HasRate)
          keys.multiply(byKeys[half], some);
      }
    }
  }

  /// Leaves each query times each key in `scores`, and each key times each key in `solver`.
  MLXCEL_INLINE void shareProducts() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const int t = laneIndex() / 4 + i % 4 * 4, s = i / 4 * 8 + laneIndex() % 4 * 2;
      storeVector<2>(&scores[t][s], {byQueries[i / 4][i % 4], byQueries[i / 4][i % 4 + 1]});
      if constexpr (HasRate)
        storeVector<2>(&solver[t][s], {byKeys[i / 4][i % 4], byKeys[i / 4][i % 4 + 1]});
    }
    __syncwarp();
  }

  /// A lane takes four adjacent columns. Their order does not matter, as both operands have it.
  template <bool Queries>
  MLXCEL_INLINE SplitMatrix load(int column) const {
    SplitMatrix matrix;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = Staged::rowOf(args, blockIdx.x, laneIndex() / 4 + 8 * half);
      const u16 *from =
          Queries ? Staged::query(args, row, keyHead) : Staged::key(args, row, keyHead);
      const u32 *pairs = reinterpret_cast<const u32 *>(from + column) + laneIndex() % 4 * 2;
      const auto high = loadVector<2>(pairs), low = loadVector<2>(pairs + Staged::KeyPitch / 2);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        matrix.high[half + 2 * i] = high.at[i];
        matrix.low[half + 2 * i] = low.at[i];
      }
    }
    return matrix;
  }

  /// Replaces the system's coefficients by its solver, by forward substitution.
  MLXCEL_INLINE void solve(float ownRate) {
    const int own = laneIndex() % ChunkRows;
    float column[ChunkRows];
#pragma unroll
    for (int t = 0; t < ChunkRows; ++t) {
      float rest = t == own ? 1.0F : 0.0F;
#pragma unroll
      for (int s = 0; s < t; ++s)
        rest = math::fma(-loadVector<4>(&solver[t][s / 4 * 4]).at[s % 4], column[s], rest);
      column[t] = __shfl_sync(AllLanes, ownRate, t) * rest;
    }
    __syncwarp();
#pragma unroll
    for (int t = 0; t < ChunkRows; ++t)
      if (laneIndex() < ChunkRows)
        solver[t][own] = column[t];
    __syncwarp();
  }

  static MLXCEL_INLINE void write(const Square &from, ChunkMixing::Matrix &to) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float *row = &from[8 * half + laneIndex() / 4][laneIndex() % 4 * 2];
      const SplitPair left(row[0], row[1]), right(row[8], row[9]);
      storeVector<4>(to[half][laneIndex()], {left.high, right.high, left.low, right.low});
    }
  }

  const Arguments &args;
  const int keyHead;
  Square &scores, &solver;
  float byQueries[2][4] = {}, byKeys[2][4] = {};
};

} // namespace mlxcel::kernels::recurrence
