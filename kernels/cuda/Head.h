// One head of a hook, evaluated by one warp.
#pragma once

#include "kernels/cuda/Vector.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

template <typename Hook, int Size>
struct Head {
  /// The longest runs that leave few lanes idle.
  static constexpr int Run = Size % 4 == 0 && Size > 64 ? 4 : Size % 2 == 0 && Size > 32 ? 2 : 1;
  Columns<Hook, Size, 32, Run> columns;

  /// Waits for the predecessor, once everything that does not depend on it is done.
  MLXCEL_INLINE Head(const Arguments &args, int row, int head)
      : columns(row, head * Size, laneIndex()) {
    // Hooks divide a column by the size to find their way in a head, and the compiler sees through
    // that only for a power of two. Told the answers, it also drops the side of a concatenation
    // that a run never takes.
    if constexpr ((Size & (Size - 1)) != 0) {
#pragma unroll
      for (int r = 0; r < decltype(columns)::Runs; ++r)
        if (const u32 offset = columns.offset(r); columns.holds(r)) {
          assume((columns.first + offset) / Size == u32(head));
          assume((columns.first + offset) % Size == offset);
        }
    }
    columns.prepare(args);
    finishPreparing();
    waitForPredecessor();
    columns.load(args);
    columns.reduce();
  }

  MLXCEL_INLINE void store(const Arguments &args) { columns.store(args); }

  MLXCEL_INLINE void write(float *to) {
    eachRun([&](u32 offset, const Vector<float, Run> &run) { storeVector(to + offset, run); });
  }

  /// As float16.
  MLXCEL_INLINE void write(u16 *to) {
    eachRun([&](u32 offset, const Vector<float, Run> &run) {
      if constexpr (Run == 1) {
        to[offset] = u16(packHalves(run.at[0], 0));
      } else {
        Vector<u32, Run / 2> pairs;
#pragma unroll
        for (int pair = 0; pair < Run / 2; ++pair)
          pairs.at[pair] = packHalves(run.at[2 * pair], run.at[2 * pair + 1]);
        storeVector(reinterpret_cast<u32 *>(to + offset), pairs);
      }
    });
  }

  /// Calls `body(offset, values)` for each run that this lane holds.
  template <typename Body>
  MLXCEL_INLINE void eachRun(Body &&body) {
#pragma unroll
    for (int r = 0; r < decltype(columns)::Runs; ++r)
      if (columns.holds(r)) {
        Vector<float, Run> run;
#pragma unroll
        for (int c = 0; c < Run; ++c)
          run.at[c] = Hook::value(columns.values[r][c]);
        body(columns.offset(r), run);
      }
  }
};

/// Writes a head, if the hook has it, to `destination(head)`, padded with zeros.
template <typename Hook, int Size, int Padded, typename Destination>
MLXCEL_INLINE void writeHeads(const Arguments &args, int row, int head, Destination &&destination) {
  if (head >= Hook::Width / Size)
    return;
  Head<Hook, Size> values(args, row, head);
  auto *to = destination(head);
  values.write(to);
  values.store(args);
  for (int column = Size + laneIndex(); column < Padded; column += 32)
    to[column] = 0;
}

} // namespace mlxcel::kernels
