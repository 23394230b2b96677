// A row's `LogprobReport`, made by the block that picked its token. Sent from here, a report costs
// the batch neither a copy of the logits nor the step that is queued ahead.
#pragma once

#include "kernels/cuda/sample/Groups.h"

namespace mlxcel::kernels::sample {

/// Thread t has the tokens that are t modulo `Threads`.
template <int Vocabulary, int Threads>
class Logprobs {
  static constexpr int Warps = Threads / 32;
  static_assert(Warps == 32 && Vocabulary <= Threads * Threads);

public:
  /// By all threads. Only thread 0's `token` counts.
  static MLXCEL_INLINE void report(const float *logits, int token, int entries, LogprobReport &to) {
    Best own = {};
#pragma unroll 8
    for (int id = threadIdx.x; id < Vocabulary; id += Threads)
      own.offer(keyOf(logits[id]), id);
    const float top = valueOf(bestOfBlock(own, shared().bests).key);
    float mass = 0;
#pragma unroll 8
    for (int id = threadIdx.x; id < Vocabulary; id += Threads)
      mass += math::exp(logits[id] - top);
    const float logMass = math::log(blockReduce<false, Warps>(mass, shared().masses));

    const auto write = [&](int entry, int id) {
      if (threadIdx.x == 0 && id != InvalidToken)
        to.entries[entry] = {id, logits[id] - top - logMass};
    };
    write(0, token);
#pragma unroll 1
    for (int entry = 1; entry < entries; ++entry) {
      const Best taken = bestOfBlock(own, shared().bests);
      write(entry, taken.token);
      const Best next = successorOf(taken, logits);
      if (threadIdx.x == u32(taken.token) % Threads)
        own = next;
    }
    if (threadIdx.x == 0)
      __threadfence_system();
  }

private:
  struct Shared {
    Best bests[Warps];
    float masses[Warps];
  };
  static MLXCEL_INLINE Shared &shared() { return *reinterpret_cast<Shared *>(sharedMemory()); }

  /// Among the tokens of the thread that had `taken`. Each thread looks at one of them.
  static MLXCEL_INLINE Best successorOf(Best taken, const float *logits) {
    const int id = taken.token % Threads + Threads * int(threadIdx.x);
    const Best own{id < Vocabulary ? keyOf(logits[id]) : 0, id};
    return bestOfBlock(own.follows(taken) ? own : Best{0, id}, shared().bests);
  }
};

} // namespace mlxcel::kernels::sample
