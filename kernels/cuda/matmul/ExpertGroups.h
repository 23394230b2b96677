// Sorts a step's choices of experts into groups that share one. Every block does so for itself, in
// shared memory, and all get the same groups: by expert, and then by row.
#pragma once

#include "kernels/common/Slabs.h"
#include "kernels/cuda/Warp.h"

namespace mlxcel::kernels::matmul {

template <typename Routing, int Experts, int Rows, int GroupRows>
class ExpertGroups {
  static constexpr int Choices = Rows * Routing::Count, Words = ceilDiv(Rows, 32);
  static constexpr int Most = mostExpertGroups(Choices, Experts, GroupRows);
  static constexpr int Batches = ceilDiv(Experts, 32);

public:
  /// By the whole block. Gives the number of groups. See TopK for why the ids need no wait.
  template <int Threads>
  MLXCEL_INLINE u32 form(const Arguments &args) {
    constexpr int Held = ceilDiv(Choices, Threads);
    int ids[Held];
#pragma unroll
    for (int i = 0; i < Held; ++i) {
      const u32 choice = i * Threads + threadIdx.x, row = choice / Routing::Count;
      ids[i] = -1;
      if (row < u32(args.rowCount)) {
        const int id = __ldcg(operand<int>(args, Routing::IdsOperand) + choice);
        ids[i] = args.rows[row].slot < 0 ? -1 : id;
      }
    }
    const auto eachChoice = [&](auto &&body) {
#pragma unroll
      for (int i = 0; i < Held; ++i)
        if (const u32 choice = i * Threads + threadIdx.x; ids[i] >= 0)
          body(u32(ids[i]), choice, choice / Routing::Count);
      __syncthreads();
    };

    for (int i = threadIdx.x; i < Batches * 32 * Words; i += Threads)
      choosers[i / Words][i % Words] = 0;
    for (int i = threadIdx.x; i < Most * GroupRows; i += Threads)
      members[i / GroupRows][i % GroupRows] = -1;
    __syncthreads();
    eachChoice([&](u32 id, u32, u32 row) { atomicOr(&choosers[id][row / 32], 1U << row % 32); });
    for (int batch = warpIndex(); batch < Batches; batch += Threads / 32)
      countGroups(batch);
    __syncthreads();
    eachChoice([&](u32 id, u32 choice, u32 row) {
      const u32 rank = choosersBefore(id, row);
      const u32 group = groupsBefore(id / 32) + firstInBatch[id] + rank / GroupRows;
      members[group][rank % GroupRows] = short(choice);
      if (rank % GroupRows == 0)
        experts[group] = int(id);
    });
    return groupsBefore(Batches);
  }

  int experts[Most];
  short members[Most][GroupRows];

private:
  MLXCEL_INLINE u32 choosersBefore(u32 id, u32 row) const {
    u32 count = 0;
#pragma unroll
    for (u32 word = 0; word < Words; ++word)
      if (32 * word < row)
        count += __popc(choosers[id][word] & (row / 32 > word ? ~0U : (1U << row % 32) - 1));
    return count;
  }

  /// A warp takes a batch of 32 experts.
  MLXCEL_INLINE void countGroups(int batch) {
    const u32 id = 32 * batch + laneIndex(), own = ceilDiv(choosersBefore(id, Rows), GroupRows);
    u32 sum = own;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const u32 earlier = __shfl_up_sync(AllLanes, sum, step);
      sum += laneIndex() >= step ? earlier : 0;
    }
    firstInBatch[id] = sum - own;
    if (laneIndex() == 31)
      inBatch[batch] = sum;
  }

  MLXCEL_INLINE u32 groupsBefore(u32 batch) const {
    u32 sum = 0;
#pragma unroll
    for (u32 earlier = 0; earlier < Batches; ++earlier)
      sum += earlier < batch ? inBatch[earlier] : 0;
    return sum;
  }

  u32 choosers[Batches * 32][Words]; // A bit for each row.
  u32 firstInBatch[Batches * 32], inBatch[Batches];
};

} // namespace mlxcel::kernels::matmul
