// The recurrence's inputs, as a block holds them in shared memory, and the hooks that give them.
#pragma once

#include "kernels/cuda/recurrence/State.h"

namespace mlxcel::kernels::recurrence {

/// What a block needs of one row.
template <typename Shape, int ColumnCount>
struct alignas(16) Inputs {
  float query[roundUp(Shape::KeySize, 4)], key[roundUp(Shape::KeySize, 4)];
  float values[ColumnCount];
  float gates[4]; // The decay, then the rate.
};

/// Evaluates one column of a hook that does not reduce, if there is such a hook.
template <typename Hook>
class Scalar {
public:
  MLXCEL_INLINE Scalar(const Arguments &args, int row, int column) : row(row), column(column) {
    Hook::prepare(args, row, column, values);
  }
  MLXCEL_INLINE void load(const Arguments &args) { Hook::load(args, row, column, values); }
  MLXCEL_INLINE float finish(const Arguments &args, bool stores) {
    if (stores)
      Hook::store(args, row, column, values);
    return Hook::value(values);
  }

private:
  typename Hook::Values values;
  int row, column;
};

template <>
class Scalar<Absent> {
public:
  MLXCEL_INLINE Scalar(const Arguments &, int, int) {}
  MLXCEL_INLINE void load(const Arguments &) {}
  MLXCEL_INLINE float finish(const Arguments &, bool) { return 1; }
};

/// Writes a head's decay and rate, in that order. It waits for the predecessor.
template <typename Shape>
MLXCEL_INLINE void writeGates(const Arguments &args, int row, int head, bool stores, float *to) {
  Scalar<typename Shape::Decay> decay(args, row, head);
  Scalar<typename Shape::Rate> rate(args, row, head);
  waitForPredecessor();
  decay.load(args);
  rate.load(args);
  storeVector<2>(to, {decay.finish(args, stores), rate.finish(args, stores)});
}

/// Warps that share the evaluation of one row's inputs.
constexpr int InputParts = 4;

/// One warp evaluates one part. It waits for the predecessor, though maybe not in every lane.
template <typename Shape, typename State>
MLXCEL_INLINE void evaluateInputs(const Arguments &args, int part, int row, const State &state,
                                  Inputs<Shape, State::PerBlock> &to) {
  const int lane = laneIndex();
  const auto keep = [&](auto head, float *where) {
    head.write(where);
    if (state.firstColumn == 0)
      head.store(args);
  };
  if (part == 0) {
    keep(Head<typename Shape::Key, Shape::KeySize>(args, row, Shape::keyHead(state.head)), to.key);
  } else if (part == 1) {
    keep(Head<typename Shape::Query, Shape::KeySize>(args, row, Shape::keyHead(state.head)),
         to.query);
  } else if (part == 2) {
    // Spare lanes repeat a column, so that the warp reaches its wait together.
    const int column = state.firstColumn + lane % State::PerBlock;
    const int held = column < Shape::ValueSize ? column : Shape::ValueSize - 1;
    Scalar<typename Shape::Value> value(args, row, state.head * Shape::ValueSize + held);
    finishPreparing();
    waitForPredecessor();
    value.load(args);
    const float own = value.finish(args, state.firstColumn + lane == held);
    if (lane < State::PerBlock)
      to.values[lane] = own;
  } else if (lane == 0) {
    writeGates<Shape>(args, row, state.head, state.firstColumn == 0, to.gates);
  }
}

} // namespace mlxcel::kernels::recurrence
