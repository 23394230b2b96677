// The recurrence over a piece of one sequence. Jobs evaluate the hooks into the scratch, then a
// scan keeps the state in registers while the rows' inputs stream through shared memory.
//
// Tile: Lanes a column, ChunkRows, and the scratch offsets of Queries, Keys, Values, Gates and
// Results.
#pragma once

#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/recurrence/State.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class Prefill {
  using State = Column<Shape, Tile::Lanes>;
  using RowInputs = Inputs<Shape, State::PerBlock>;
  static constexpr int KeyPitch = roundUp(Shape::KeySize, 4);
  static constexpr int ValuePitch = State::BlocksPerHead * State::PerBlock;
  static constexpr int ChunkRows = Tile::ChunkRows;
  static_assert(2 * ChunkRows * sizeof(RowInputs) <= Tile::SharedBytes);

public:
  static MLXCEL_INLINE void stageQueries(const Arguments &args, int row, int block) {
    stageHeads<typename Shape::Query>(args, Tile::Queries, row, block);
  }

  static MLXCEL_INLINE void stageKeys(const Arguments &args, int row, int block) {
    stageHeads<typename Shape::Key>(args, Tile::Keys, row, block);
  }

  static MLXCEL_INLINE void stageValues(const Arguments &args, int row, int block) {
    writeHeads<typename Shape::Value, Shape::ValueSize, ValuePitch>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return values(args, row, head); });
  }

  static MLXCEL_INLINE void stageGates(const Arguments &args, int row, int block) {
    const int head = block * JobThreads + threadIdx.x;
    if (head < Shape::Heads)
      writeGates<Shape>(args, row, head, true, gates(args, row, head));
  }

  static MLXCEL_INLINE void scan(const Arguments &args) {
    auto *chunks = reinterpret_cast<RowInputs(*)[ChunkRows]>(sharedMemory());
    const Row at = args.rows[0];
    State state(args, at.slot, blockIdx.x);
    state.restore(at);
    waitForPredecessor();

    constexpr int Width = Shape::Heads * Shape::ValueSize;
    float *result =
        scratchAt<float>(args, Tile::Results) + state.head * Shape::ValueSize + state.index();
    const bool writes = State::lane() == 0 && state.exists();
    fetch(args, state, 0, chunks[0]);
#pragma unroll 1
    for (int chunk = 0; chunk * ChunkRows < args.rowCount; ++chunk) {
      waitForCopies<0>();
      __syncthreads();
      fetch(args, state, (chunk + 1) * ChunkRows, chunks[(chunk + 1) % 2]);
      const int rows = rowsFrom(args, chunk * ChunkRows);
#pragma unroll 4
      for (int i = 0; i < rows; ++i, result += Width) {
        const RowInputs &in = chunks[chunk % 2][i];
        state.advance(State::read(in.key), in.values[State::inBlock()], in.gates[0], in.gates[1]);
        const float output = state.dot(State::read(in.query));
        if (writes)
          *result = output;
      }
    }
    state.save();
  }

private:
  static MLXCEL_INLINE float *keyed(const Arguments &args, u64 offset, int row, int keyHead) {
    return scratchAt<float>(args, offset) + (row * Shape::KeyHeads + keyHead) * KeyPitch;
  }
  static MLXCEL_INLINE float *values(const Arguments &args, int row, int head) {
    return scratchAt<float>(args, Tile::Values) + (row * Shape::Heads + head) * ValuePitch;
  }
  static MLXCEL_INLINE float *gates(const Arguments &args, int row, int head) {
    return scratchAt<float>(args, Tile::Gates) + (row * Shape::Heads + head) * 4;
  }

  template <typename Hook>
  static MLXCEL_INLINE void stageHeads(const Arguments &args, u64 offset, int row, int block) {
    writeHeads<Hook, Shape::KeySize, KeyPitch>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return keyed(args, offset, row, head); });
  }

  static MLXCEL_INLINE int rowsFrom(const Arguments &args, int first) {
    return args.rowCount - first < ChunkRows ? args.rowCount - first : ChunkRows;
  }

  /// A warp copies a row at a time.
  static MLXCEL_INLINE void fetch(const Arguments &args, const State &state, int first,
                                  RowInputs *chunk) {
    const int keyHead = Shape::keyHead(state.head), start = 4 * laneIndex();
#pragma unroll 1
    for (int i = warpIndex(); i < rowsFrom(args, first); i += StateThreads / 32) {
      RowInputs &to = chunk[i];
      for (int column = start; column < KeyPitch; column += 128) {
        copyAsync(to.query + column, keyed(args, Tile::Queries, first + i, keyHead) + column);
        copyAsync(to.key + column, keyed(args, Tile::Keys, first + i, keyHead) + column);
      }
      if (start < State::PerBlock)
        copyAsync(to.values + start,
                  values(args, first + i, state.head) + state.firstColumn + start);
      if (start == 0)
        copyAsync(to.gates, gates(args, first + i, state.head));
    }
    commitCopies();
  }
};

} // namespace mlxcel::kernels::recurrence
