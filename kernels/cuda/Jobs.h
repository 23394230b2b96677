// Several independent pieces of work in one launch, each on its own range of blocks.
#pragma once

#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels {

constexpr int JobThreads = 256;
constexpr int JobWarps = JobThreads / 32;

/// Jobs that begin `Early` wait by themselves, and the next kernel may start at once and fetch its
/// weights. Their predecessor must therefore be a phase of their own kernel, which releases them
/// only after its wait and writes only the scratch. Or else their successor must be one, which does
/// no more before its wait than its op declares.
enum class Begin { AfterWait, Early };

class Jobs {
public:
  explicit MLXCEL_INLINE Jobs(const Arguments &args, Begin begin = Begin::AfterWait)
      : args(args), block(blockIdx.x) {
    if (begin == Begin::Early)
      releaseSuccessor();
    else
      waitForPredecessor();
  }

  /// For blocks that had no job.
  MLXCEL_INLINE ~Jobs() { waitForPredecessor(); }

  /// Gives `work(block)` the next `Blocks` blocks.
  template <int Blocks, typename Work>
  MLXCEL_INLINE void once(Work &&work) {
    if (block < Blocks)
      work(int(block));
    block -= Blocks;
  }

  /// Gives `work(row, block)` that many for each real row.
  template <int Blocks, typename Work>
  MLXCEL_INLINE void eachRow(Work &&work) {
    if (block < u32(args.rowCount) * Blocks && args.rows[block / Blocks].slot >= 0)
      work(int(block / Blocks), int(block % Blocks));
    block -= args.rowCount * Blocks;
  }

private:
  const Arguments &args;
  u32 block; // Wraps round once its job is past.
};

template <typename T>
MLXCEL_INLINE T *scratchAt(const Arguments &args, u64 offset) {
  return static_cast<T *>(__builtin_assume_aligned(static_cast<u8 *>(args.scratch) + offset, 16));
}

} // namespace mlxcel::kernels
