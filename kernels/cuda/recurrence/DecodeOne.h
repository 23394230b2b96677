// The recurrence for a step of one row. Before the wait a block's first warps load the state and
// replay the log, while the others prepare the hooks. After it only the hooks'
// activations, one barrier and the row's own update remain.
#pragma once

#include "kernels/cuda/recurrence/Inputs.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, int Lanes>
MLXCEL_INLINE void decodeOne(const Arguments &launched) {
  using State = Column<Shape, Lanes>;
  using Epilogue = typename Shape::Epilogue;
  Row at = launched.rows[0];
  if (at.slot < 0)
    return waitForPredecessor();
  // With the row in registers, hooks do not fetch it again after the wait, and the compiler sees
  // that all of their past is history.
  Arguments args = launched;
  at.first = at.position;
  at.bypassed = 0;
  args.rows = &at;

  struct Shared {
    Inputs<Shape, State::PerBlock> inputs;
    u32 sinks[StateThreads];
  };
  auto &[inputs, sinks] = *reinterpret_cast<Shared *>(sharedMemory());
  State state(args, at.slot, blockIdx.x);
  const bool holdsState = threadIdx.x < StateThreads;
  const bool finishes = holdsState && State::lane() == 0 && state.exists();
  const int column = state.head * Shape::ValueSize + state.index();
  typename Epilogue::Values result;

  if (holdsState) {
    state.prefetch(at, sinks);
    if (finishes)
      Epilogue::prepare(args, 0, column, result);
    state.restore(at, storedPosition(at.first));
    waitForPredecessor();
    if (finishes)
      Epilogue::load(args, 0, column, result);
  } else {
    evaluateInputs<Shape>(args, warpIndex() % InputParts, 0, state, inputs);
    waitForPredecessor();
  }
  __syncthreads();
  if (!holdsState)
    return;
  const auto key = State::read(inputs.key);
  const float decay = inputs.gates[0];
  const float delta = state.advance(key, inputs.values[State::inBlock()], decay, inputs.gates[1]);
  state.log(at.position, key, decay, delta);
  result.anchor[0] = state.dot(State::read(inputs.query));
  if (finishes)
    Epilogue::store(args, 0, column, result);
  waitForCopies<0>(); // To the sinks.
}

} // namespace mlxcel::kernels::recurrence
