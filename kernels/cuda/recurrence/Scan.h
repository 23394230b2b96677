// The recurrence over a piece of one sequence, a chunk at a time, on tensor cores. Chunk.h has the
// equations. A warp keeps some value columns of one head's state in registers, as the results of
// `mma`s, and its block streams the chunks through shared memory.
//
// Tile: as for Staging.h, with Stages of shared memory. The results go to the operand
// ResultOperand, or if that is negative to the scratch at Results.
#pragma once

#include "kernels/cuda/recurrence/Chunk.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class Scan {
  using Staged = Staging<Shape, Tile>;
  static constexpr int Threads = 32 * ScanWarps, KeyPitch = Staged::KeyPitch;
  static constexpr int Width = Shape::Heads * Shape::ValueSize;
  static constexpr bool HasRate = Shape::Rate::Width != 0;

  struct Stage {
    u16 keys[ChunkRows][2 * KeyPitch + 8], queries[ChunkRows][2 * KeyPitch + 8];
    float values[ChunkRows][ScanColumns + 4];
    ChunkMixing mixing;
  };
  static_assert(sizeof(Stage) == scanStageBytes(Shape::KeySize));

  /// A number for each of the warp's columns and each position of a chunk.
  using PerPosition = float[2][4];

public:
  /// Grid x counts heads, and y runs of their columns.
  static MLXCEL_INLINE void run(const Arguments &args) {
    waitForPredecessor();
    Scan(args).scan();
  }

private:
  explicit MLXCEL_INLINE Scan(const Arguments &args)
      : args(args), head(blockIdx.x), chunks(ceilDiv(args.rowCount, ChunkRows)),
        ownResults(firstResult()) {}

  MLXCEL_INLINE void scan() {
    Stage *stages = reinterpret_cast<Stage *>(sharedMemory());
#pragma unroll 1
    for (int chunk = 0; chunk < Tile::Stages; ++chunk)
      fetch(chunk, stages[chunk]);
    eachOfState([](float &held, const float &stored) { held = stored; });
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      Stage &stage = stages[u32(chunk) % Tile::Stages];
      waitForCopies<Tile::Stages - 1>();
      __syncthreads();
      if (firstColumn() < Shape::ValueSize)
        advance(chunk, stage);
      __syncthreads();
      fetch(chunk + Tile::Stages, stage);
    }
    eachOfState([](const float &held, float &stored) { stored = held; });
  }

  MLXCEL_INLINE void advance(int chunk, const Stage &stage) {
    PerPosition results = {}, deltas = {};
    recall(stage, results, deltas);
    eachPosition([&](int half, int i, int position, int column) {
      const float decay = stage.mixing.decaySinceStart[position];
      const float value = stage.values[position][warpIndex() * WarpColumns + column];
      results[half][i] *= decay;
      deltas[half][i] = HasRate ? math::fma(-decay, deltas[half][i], value) : value;
    });
    if constexpr (HasRate) {
      const SplitMatrix misses(deltas[0], deltas[1]);
      eachPosition([&](int half, int i, int, int) { deltas[half][i] = 0; });
      addProduct(deltas, misses, stage.mixing.solver);
    }
    addProduct(results, SplitMatrix(deltas[0], deltas[1]), stage.mixing.scores);
    store(chunk, results);
    eachPosition([&](int half, int i, int position, int) {
      deltas[half][i] *= stage.mixing.decayToEnd[position];
    });
    update(stage, SplitMatrix(deltas[0], deltas[1]));
  }

  /// Where this lane's first result goes.
  MLXCEL_INLINE float *firstResult() const {
    float *all = Tile::ResultOperand < 0 ? scratchAt<float>(args, Tile::Results)
                                         : operand<float>(args, Tile::ResultOperand);
    return all + (lanePosition() * Width + head * Shape::ValueSize + firstColumn() + laneColumn());
  }

  MLXCEL_INLINE void store(int chunk, const PerPosition &results) const {
    float *to = ownResults + u64(chunk) * ChunkRows * Width;
    eachPosition([&](int half, int i, int position, int column) {
      if (exists(column) && position < args.rowCount - chunk * ChunkRows)
        to[(position - lanePosition()) * Width + (column - laneColumn())] = results[half][i];
    });
  }

  /// What the state before the chunk gives for each query and, with a rate, for each key.
  MLXCEL_INLINE void recall(const Stage &stage, PerPosition &byQueries, PerPosition &byKeys) const {
    const int row = laneIndex() % 8, start = laneIndex() / 16 * KeyPitch + (laneIndex() & 8);
#pragma unroll
    for (int key = 0; key < KeyPitch; key += 16) {
      const SplitMatrix part(state[key / 8], state[key / 8 + 1]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        u32 other[4];
        loadMatrices(other, &stage.queries[8 * half + row][start + key]);
        part.multiply(byQueries[half], other);
        if constexpr (HasRate) {
          loadMatrices(other, &stage.keys[8 * half + row][start + key]);
          part.multiply(byKeys[half], other);
        }
      }
    }
  }

  /// Tensor cores truncate their sums, so the state is added apart.
  MLXCEL_INLINE void update(const Stage &stage, const SplitMatrix &deltas) {
    const float decay = stage.mixing.decaySinceStart[ChunkRows - 1];
#pragma unroll
    for (int key = 0; key < KeyPitch; key += 8) {
      u32 keys[4];
      loadMatrices<true>(keys, &stage.keys[laneIndex() % 16][laneIndex() / 16 * KeyPitch + key]);
      float change[4] = {};
      deltas.multiply(change, keys);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        state[key / 8][i] = math::fma(decay, state[key / 8][i], change[i]);
    }
  }

  static MLXCEL_INLINE void addProduct(PerPosition &sums, const SplitMatrix &left,
                                       const ChunkMixing::Matrix &right) {
#pragma unroll
    for (int half = 0; half < 2; ++half)
      left.multiply(sums[half], loadVector<4>(right[half][laneIndex()]).at);
  }

  /// Calls `body(half, i, position, column)` for what this lane holds of a `PerPosition`.
  template <typename Body>
  static MLXCEL_INLINE void eachPosition(Body &&body) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      body(i / 4, i % 4, lanePosition() + i / 4 * 8 + i % 2, laneColumn() + i / 2 % 2 * 8);
  }
  static MLXCEL_INLINE int lanePosition() { return laneIndex() % 4 * 2; }
  static MLXCEL_INLINE int laneColumn() { return laneIndex() / 4; }

  /// Calls `body(register, memory)` for what this lane holds of the state.
  template <typename Body>
  MLXCEL_INLINE void eachOfState(Body &&body) {
    float *stored = stateOf<Shape>(args, args.rows[0].slot) +
                    (head * Shape::ValueSize + firstColumn()) * Shape::KeySize;
#pragma unroll
    for (int i = 0; i < KeyPitch / 2; ++i) {
      const int column = laneIndex() / 4 + i / 2 % 2 * 8;
      const int key = i / 4 * 8 + laneIndex() % 4 * 2 + i % 2;
      if (exists(column) && (Shape::KeySize == KeyPitch || key < Shape::KeySize))
        body(state[i / 4][i % 4], stored[column * Shape::KeySize + key]);
    }
  }

  static MLXCEL_INLINE int firstColumn() {
    return blockIdx.y * ScanColumns + warpIndex() * WarpColumns;
  }
  static MLXCEL_INLINE bool exists(int column) {
    return Shape::ValueSize % ScanColumns == 0 || firstColumn() + column < Shape::ValueSize;
  }

  /// Commits a group even past the last chunk, so that groups count chunks.
  MLXCEL_INLINE void fetch(int chunk, Stage &stage) const {
    if (chunk < chunks) {
      constexpr int PerRow = Threads / ChunkRows;
      const u32 index = threadIdx.x / PerRow, row = Staged::rowOf(args, chunk, index);
      const int keyHead = Shape::keyHead(head);
      copy<4 * KeyPitch, PerRow>(stage.keys[index], Staged::key(args, row, keyHead));
      copy<4 * KeyPitch, PerRow>(stage.queries[index], Staged::query(args, row, keyHead));
      copy<4 * ScanColumns, PerRow>(stage.values[index],
                                    Staged::values(args, row, head) + blockIdx.y * ScanColumns);
      copy<sizeof(ChunkMixing), Threads>(&stage.mixing, &Staged::mixing(args, chunk, head));
    }
    commitCopies();
  }

  /// By `Team` adjacent threads.
  template <u32 Bytes, u32 Team>
  static MLXCEL_INLINE void copy(void *to, const void *from) {
    const u32 own = 16 * (threadIdx.x % Team);
#pragma unroll
    for (u32 first = 0; first < Bytes; first += 16 * Team)
      if (first + 16 * Team <= Bytes || first + own < Bytes)
        copyAsync(static_cast<u8 *>(to) + own + first, static_cast<const u8 *>(from) + own + first);
  }

  const Arguments &args;
  const int head, chunks;
  float *ownResults;
  float state[KeyPitch / 8][4] = {};
};

} // namespace mlxcel::kernels::recurrence
