// The skeleton of `dec.extend_head`. Grid x counts `Blocks`, and grid y rows. A block lists its
// share of the recent tokens before the wait, and then a warp scores one at a time.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cuda/Warp.h"
#include "kernels/cuda/Weights.h"

namespace mlxcel::kernels {

template <typename Shape>
MLXCEL_INLINE float scoreToken(const Arguments &args, int row, u32 token) {
  const float *input = operand<float>(args, Shape::InputOperand) + u64(row) * Shape::Columns;
  float sum = 0;
#pragma unroll 8
  for (u32 first = 4 * laneIndex(); first < Shape::Columns; first += 4 * 32) {
    float weights[4] = {};
    loadWeights<typename Shape::Format, Shape::Columns>(operand<u8>(args, Shape::TableOperand),
                                                        token, first, weights);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (Shape::Columns % 4 == 0 || first + i < Shape::Columns)
        sum = math::fma(weights[i], input[first + i], sum);
  }
  return laneReduce<false>(sum);
}

template <typename Shape, int Blocks, int Threads>
MLXCEL_INLINE void extendHead(const Arguments &args) {
  constexpr int Run = Shape::Run, OwnRuns = ceilDiv(Shape::Rows, Run * Blocks);
  static_assert(Run == 32, "a word marks a run, and a warp writes one");
  __shared__ u32 marks[OwnRuns], listed;
  __shared__ u16 list[OwnRuns * Run];
  const auto tokenOf = [](u32 own) { return (own / Run * Blocks + blockIdx.x) * Run + own % Run; };
  const int row = blockIdx.y;
  if (args.rows[row].slot < 0)
    return waitForPredecessor();

  for (int run = threadIdx.x; run < OwnRuns; run += Threads)
    marks[run] = 0;
  if (threadIdx.x == 0)
    listed = 0;
  __syncthreads();
  Shape::template eachRecentToken<Blocks>(
      args, row, blockIdx.x, threadIdx.x, Threads, [&](u32 token) {
        const u32 run = token / Run / Blocks, bit = 1U << token % Run;
        if (!(atomicOr(&marks[run], bit) & bit))
          list[atomicAdd(&listed, 1U)] = run * Run + token % Run;
      });
  __syncthreads();
  waitForPredecessor();

  const float *logits = operand<float>(args, Shape::LogitsOperand) + u64(row) * Shape::Cut;
  float *result = operand<float>(args, Shape::ResultOperand) + u64(row) * Shape::Rows;
  for (u32 own = threadIdx.x; own < OwnRuns * Run; own += Threads)
    if (const u32 token = tokenOf(own); token < Shape::Rows && !(marks[own / Run] >> own % Run & 1))
      result[token] = token < Shape::Cut ? logits[token] : -math::infinity();
#pragma unroll 1
  for (u32 index = warpIndex(); index < listed; index += Threads / 32) {
    const u32 token = tokenOf(list[index]);
    const float score = scoreToken<Shape>(args, row, token);
    if (laneIndex() == 0)
      result[token] = score;
  }
}

} // namespace mlxcel::kernels
