// The recurrence over a piece of one sequence. Jobs evaluate the hooks into the scratch, then a
// scan keeps the state in registers while the rows' inputs stream through shared memory.
//
// Tile: Lanes a column, ChunkRows, and the scratch offsets of Queries, Keys, Values, Gates and
// Results.
#pragma once

#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/recurrence/Inputs.h"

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

    fetch(args, state, 0, chunks[0]);
#pragma unroll 1
    for (int chunk = 0; chunk * ChunkRows < args.rowCount; ++chunk) {
      waitForCopies<0>();
      __syncthreads();
      fetch(args, state, (chunk + 1) * ChunkRows, chunks[(chunk + 1) % 2]);
#pragma unroll 1
      for (int i = 0; i < rowsFrom(args, chunk * ChunkRows); i += RunRows)
        runRows(args, state, chunk * ChunkRows + i, &chunks[chunk % 2][i]);
    }
    state.save();
  }

private:
  static constexpr int RunRows = 8;
  static_assert(ChunkRows % RunRows == 0 && Tile::Lanes >= RunRows);

  /// The results are summed together afterwards, so that their shuffles hold no step up. Rows past
  /// the piece's end leave the state as it is.
  static MLXCEL_INLINE void runRows(const Arguments &args, State &state, int first,
                                    const RowInputs *inputs) {
    const int rows = args.rowCount - first, lane = State::lane();
    float sums[RunRows];
#pragma unroll
    for (int i = 0; i < RunRows; ++i) {
      const bool real = i < rows;
      const RowInputs &in = inputs[real ? i : 0];
      const float value = in.values[State::inBlock()], decay = in.gates[0], rate = in.gates[1];
      state.advance(State::read(in.key), real ? value : 0, real ? decay : 1, real ? rate : 0);
      sums[i] = state.partialDot(State::read(in.query));
    }
    // Lanes trade halves of what they hold, until lane i has row i.
#pragma unroll
    for (int half = RunRows / 2; half > 0; half /= 2)
#pragma unroll
      for (int i = 0; i < half; ++i) {
        const float low = sums[i], high = sums[half + i];
        sums[i] =
            (lane & half ? high : low) + __shfl_xor_sync(AllLanes, lane & half ? low : high, half);
      }
#pragma unroll
    for (int step = RunRows; step < Tile::Lanes; step *= 2)
      sums[0] += __shfl_xor_sync(AllLanes, sums[0], step);
    if (lane < RunRows && lane < rows && state.exists())
      scratchAt<float>(
          args, Tile::Results)[((first + lane) * Shape::Heads + state.head) * Shape::ValueSize +
                               state.index()] = sums[0];
  }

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
