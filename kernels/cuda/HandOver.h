// The GPU's side of a hand-over, in one block. Value v has `Words[v]` words a row, and goes from
// operand 2v to operand 2v + 1. Buffers are padded to 16 bytes.
#pragma once

#include "kernels/common/HandOver.h"
#include "kernels/common/Hook.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels {

template <int Threads, int... Words, typename Load>
MLXCEL_INLINE void copyValues(const Arguments &args, Load load) {
  int index = 0;
  const auto copy = [&](int words) {
    const uint4 *from = operand<uint4>(args, index++);
    uint4 *to = operand<uint4>(args, index++);
    for (int at = threadIdx.x; 4 * at < args.rowCount * words; at += Threads)
      to[at] = load(from + at);
  };
  (copy(Words), ...);
}

template <int Threads, int... Words>
MLXCEL_INLINE void send(const Arguments &args) {
  HandOverLink &link = *static_cast<HandOverLink *>(args.scratch);
  HandOverFlags *const flags = link.flags;
  waitForPredecessor();
  if (!link.patience)
    return; // The CPU may still be reading.
  const u64 number = threadIdx.x == 0 ? ++link.count : 0;
  copyValues<Threads, Words...>(args, [](const uint4 *from) { return *from; });
  __syncthreads();
  if (threadIdx.x == 0 && flags)
    storeRelease(&flags->sent, number);
}

MLXCEL_INLINE void awaitAnswer(HandOverLink &link, HandOverFlags &flags) {
  const u64 number = link.count, deadline = nanoseconds() + link.patience;
  while (loadAcquire(&flags.answered) < number)
    if (nanoseconds() >= deadline) {
      link.patience = 0;
      storeRelease(&flags.gaveUp, 1);
      __threadfence_system(); // The host learns this before any token.
      return;
    }
}

template <int Threads, int... Words>
MLXCEL_INLINE void receive(const Arguments &args) {
  HandOverLink &link = *static_cast<HandOverLink *>(args.scratch);
  HandOverFlags *const flags = link.flags;
  waitForPredecessor();
  if (threadIdx.x == 0 && flags)
    awaitAnswer(link, *flags);
  __syncthreads();
  copyValues<Threads, Words...>(args, [](const uint4 *from) { return __ldcv(from); });
}

} // namespace mlxcel::kernels
