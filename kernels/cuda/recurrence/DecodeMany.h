// The recurrence for a step of several rows, with the very bits of DecodeOne.h. A block serves the
// same columns of several slots, so that many slots are under way before the wait. All its warps
// evaluate the hooks, and its two halves then take the slots in turn.
//
// Tile: Rows, Lanes a column, and Slots: a block has those that begin within that many rows. Their
// rows then lie within `Window`. If it `Parks`, it brings the states up to date before the wait and
// keeps them in shared memory. Otherwise they are on their way to L2 during the hooks.
#pragma once

#include "kernels/cuda/recurrence/Inputs.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class DecodeMany {
  static constexpr int Halves = 2, Warps = Halves * StateThreads / 32;
  using State = Column<Shape, Tile::Lanes>;
  using Epilogue = typename Shape::Epilogue;

  struct Shared {
    typename State::Run parked[Tile::Parks ? Tile::Slots : 1][State::Runs][StateThreads];
    Inputs<Shape, State::PerBlock> inputs[Tile::Window];
    float outputs[Tile::Window][State::PerBlock];
    Row rows[Tile::Rows];
    u32 sinks[32 * Warps];
  };
  static_assert(sizeof(Shared) <= Tile::SharedBytes);

public:
  static MLXCEL_INLINE void run(const Arguments &launched) {
    Shared &shared = *reinterpret_cast<Shared *>(sharedMemory());
    // Hooks read the row table after the wait, which empties L1.
    if (threadIdx.x < Tile::Rows)
      shared.rows[threadIdx.x] = launched.rows[threadIdx.x];
    __syncthreads();
    Arguments args = launched;
    args.rows = shared.rows;

    eachOwnSlot(args, [&](const Row &at, int, State &state) { state.prefetch(at, shared.sinks); });
    if constexpr (Tile::Parks)
      eachOwnSlot(args, [&](const Row &at, int row, State &state) {
        state.restore(at, storedPosition(at.first));
#pragma unroll
        for (int r = 0; r < State::Runs; ++r)
          parked(shared, row, r) = state.state.runs[r];
      });

    // The last warps come first, as the first have the most state to restore.
    const State columns(args, 0, blockIdx.x);
    const int first = blockIdx.y * Tile::Slots;
    const int end = first + Tile::Window < Tile::Rows ? first + Tile::Window : Tile::Rows;
#pragma unroll 1
    for (int row = first + (Warps - 1 - warpIndex()) / InputParts; row < end;
         row += Warps / InputParts)
      if (slotIndex(args, row) < Tile::Slots)
        evaluateInputs<Shape>(args, warpIndex() % InputParts, row, columns,
                              shared.inputs[row - first]);
    waitForPredecessor();

    // A thread finishes one column, in each of these rounds of the window's rows.
    constexpr int PerRound = 32 * Warps / State::PerBlock, Rounds = ceilDiv(Tile::Window, PerRound);
    const int inBlock = threadIdx.x % State::PerBlock, inHead = columns.firstColumn + inBlock;
    const int column = columns.head * Shape::ValueSize + inHead;
    typename Epilogue::Values results[Rounds];
    const auto eachResult = [&](auto &&body) {
#pragma unroll
      for (int round = 0; round < Rounds; ++round)
        if (const int row = first + round * PerRound + threadIdx.x / State::PerBlock;
            row < end && slotIndex(args, row) < Tile::Slots && inHead < Shape::ValueSize)
          body(row, results[round]);
    };
    eachResult([&](int row, auto &result) {
      Epilogue::prepare(args, row, column, result);
      Epilogue::load(args, row, column, result);
    });
    __syncthreads();

    eachOwnSlot(args, [&](const Row &at, int row, State &state) {
      if constexpr (Tile::Parks) {
#pragma unroll
        for (int r = 0; r < State::Runs; ++r)
          state.state.runs[r] = parked(shared, row, r);
      } else {
        state.restore(at, storedPosition(at.first));
      }
#pragma unroll 1
      for (int position = at.first; row < end && args.rows[row].slot == at.slot; ++row) {
        const float output = decodeRow(state, shared.inputs[row - first], position++);
        if (State::lane() == 0)
          shared.outputs[row - first][State::inBlock()] = output;
      }
    });
    __syncthreads();
    eachResult([&](int row, auto &result) {
      result.anchor[0] = shared.outputs[row - first][inBlock];
      Epilogue::store(args, row, column, result);
    });
    waitForCopies<0>(); // To the sinks.
  }

private:
  static MLXCEL_INLINE u32 half() { return threadIdx.x / StateThreads; }

  /// Below `Slots` if this block serves the row.
  static MLXCEL_INLINE u32 slotIndex(const Arguments &args, int row) {
    const Row &at = args.rows[row];
    return at.slot < 0 ? Tile::Slots : row + at.first - at.position - blockIdx.y * Tile::Slots;
  }

  static MLXCEL_INLINE auto &parked(Shared &shared, int firstRow, int run) {
    return shared.parked[firstRow - blockIdx.y * Tile::Slots][run][threadIdx.x % StateThreads];
  }

  /// Calls `body(row, its index, a zero state)` with the first row of each slot of this half.
  template <typename Body>
  static MLXCEL_INLINE void eachOwnSlot(const Arguments &args, Body &&body) {
#pragma unroll 1
    for (u32 index = half(); index < Tile::Slots; index += Halves) {
      const int row = blockIdx.y * Tile::Slots + index;
      if (row >= Tile::Rows || slotIndex(args, row) != index)
        continue;
      const Row at = args.rows[row];
      State state(args, at.slot, blockIdx.x);
      body(at, row, state);
    }
  }
};

} // namespace mlxcel::kernels::recurrence
