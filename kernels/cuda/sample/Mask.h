// A row's token mask, which the host may still be making while the trunk runs.
#pragma once

#include "kernels/common/Sampling.h"
#include "kernels/cuda/Primitives.h"

namespace mlxcel::kernels::sample {

/// A host that is stopped, or held by a profiler, must not hang the GPU.
constexpr u64 MaskPatience = 1'000'000'000; // Nanoseconds.

MLXCEL_INLINE void awaitMasks(MaskBoard &board, int ticket) {
  const u64 *flag = &board.flags[blockIdx.x % MaskBoard::Flags].ticket;
  const auto arePosted = [&] { return loadAcquire(flag) == u32(ticket) % Tickets; };
  for (const u64 deadline = nanoseconds() + MaskPatience; !arePosted();)
    if (nanoseconds() >= deadline) {
      // Each side writes its flag and then reads the other's, so one of them sees it.
      storeRelease(&board.gaveUp, 1);
      __threadfence_system();
      arePosted();
      return;
    }
}

/// Lane l gets the word of the 32 tokens from `first + 32 * l`. A whole block calls this.
template <int Vocabulary, int Words>
MLXCEL_INLINE u32 loadMask(const Arguments &args, int row, int ticket, int first) {
  if (threadIdx.x == 0)
    awaitMasks(*args.masks, ticket);
  __syncthreads();
  const int word = first / 32 + laneIndex();
  return laneIndex() < Words && word < maskWords(Vocabulary)
             ? __ldcv(maskOf<Vocabulary>(args, row) + word)
             : 0;
}

} // namespace mlxcel::kernels::sample
