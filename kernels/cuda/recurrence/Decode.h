// The decode recurrence in one launch. A block serves every row of one slot. Before the wait its
// first warps load the state, replay the log and store it, while the others prepare the hooks.
// After it only the hooks' activations, one barrier and the rows' own steps remain.
//
// Tile: Rows, Lanes a column, and HookWarps, a multiple of 4.
#pragma once

#include "kernels/cuda/recurrence/State.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class Decode {
  using State = Column<Shape, Tile::Lanes>;
  using RowInputs = Inputs<Shape, State::PerBlock>;
  using Epilogue = typename Shape::Epilogue;
  static_assert(Tile::Lanes >= Tile::Rows, "lane r of a column finishes row r");
  static_assert(Tile::Rows * sizeof(RowInputs) <= Tile::SharedBytes);

public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    const int firstRow = Tile::Rows == 1 ? 0 : blockIdx.y;
    Row at = args.rows[firstRow];
    if (at.slot < 0 || at.position != at.first)
      return waitForPredecessor();
    if constexpr (Tile::Rows == 1) {
      // With the row in registers, hooks do not fetch it again after the wait, and the compiler
      // sees that all of their past is history.
      Arguments local = args;
      at.first = at.position;
      local.rows = &at;
      serve(local, 0, at);
    } else {
      serve(args, firstRow, at);
    }
  }

private:
  static MLXCEL_INLINE void serve(const Arguments &args, int firstRow, const Row &at) {
    int rows = 1;
#pragma unroll
    for (int next = 1; next < Tile::Rows; ++next)
      rows += firstRow + next < Tile::Rows && args.rows[firstRow + next].slot == at.slot;

    auto *inputs = reinterpret_cast<RowInputs *>(sharedMemory());
    State state(args, at.slot, blockIdx.x);
    const bool holdsState = threadIdx.x < StateThreads;
    const bool finishes = holdsState && State::lane() < rows && state.exists();
    const int ownRow = Tile::Rows == 1 ? 0 : firstRow + State::lane();
    const int ownColumn = state.head * Shape::ValueSize + state.index();
    typename Epilogue::Values result;

    if (holdsState) {
      if (finishes)
        Epilogue::prepare(args, ownRow, ownColumn, result);
      state.restore(at);
      if (at.pending > 0)
        state.save();
      waitForPredecessor();
      if (finishes)
        Epilogue::load(args, ownRow, ownColumn, result);
    } else {
      const int warp = warpIndex() - StateThreads / 32;
#pragma unroll 1
      for (int i = Tile::HookWarps > 4 ? warp / 4 : 0; i < rows; i += Tile::HookWarps / 4)
        evaluate(args, warp % 4, firstRow + i, state, inputs[i]);
      waitForPredecessor();
    }
    __syncthreads();
    if (!holdsState)
      return;

#pragma unroll 1
    for (int i = 0; i < rows; ++i) {
      const RowInputs &in = inputs[i];
      const auto key = State::read(in.key), query = State::read(in.query);
      const float delta = state.advance(key, in.values[State::inBlock()], in.gates[0], in.gates[1]);
      const float output = state.dot(query);
      state.log(at.first + i, key, in.gates[0], delta);
      if (Tile::Rows == 1 || State::lane() == i)
        result.anchor[0] = output;
    }
    if (finishes)
      Epilogue::store(args, ownRow, ownColumn, result);
  }

  template <typename Hook>
  static MLXCEL_INLINE void evaluateHead(const Arguments &args, int row, const State &state,
                                         float *to) {
    Head<Hook, Shape::KeySize> head(args, row, Shape::keyHead(state.head));
    head.write(to);
    if (state.firstColumn == 0)
      head.store(args);
  }

  /// Each of four warps has its own part of a row's inputs.
  static MLXCEL_INLINE void evaluate(const Arguments &args, int part, int row, const State &state,
                                     RowInputs &to) {
    const int lane = laneIndex();
    if (part == 0) {
      evaluateHead<typename Shape::Key>(args, row, state, to.key);
    } else if (part == 1) {
      evaluateHead<typename Shape::Query>(args, row, state, to.query);
    } else if (part == 2) {
      // Spare lanes repeat a column, so that the warp reaches its wait together.
      const int column = state.firstColumn + lane % State::PerBlock;
      const int held = column < Shape::ValueSize ? column : Shape::ValueSize - 1;
      Scalar<typename Shape::Value> value(args, row, state.head * Shape::ValueSize + held);
      waitForPredecessor();
      value.load(args);
      const float own = value.finish(args, state.firstColumn + lane == held);
      if (lane < State::PerBlock)
        to.values[lane] = own;
    } else if (lane == 0) {
      writeGates<Shape>(args, row, state.head, state.firstColumn == 0, to.gates);
    }
  }
};

} // namespace mlxcel::kernels::recurrence
