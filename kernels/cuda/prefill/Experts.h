// A routed term over a piece. A block takes some rows of one expert's matrix, finds the choices
// that picked that expert, and multiplies on tensor cores, decoding the weights as it goes. A
// choice is row * Count + k, and its result is that row of the product in the scratch.
#pragma once

#include "kernels/cuda/prefill/Dequantise.h"
#include "kernels/cuda/prefill/Inputs.h"

namespace mlxcel::kernels::prefill {

/// The matrix rows that a block takes: two tiles a warp.
constexpr int ExpertBlockRows = 2 * TileRows * JobWarps;

template <typename Term, typename Routing, typename Input, u64 Offset>
class Experts {
  static constexpr int Steps = ceilDiv(Term::Columns, StepColumns);
  static constexpr int BlocksPerExpert = ceilDiv(Term::Rows, ExpertBlockRows);
  static constexpr int Tiles = ceilDiv(Term::Rows, TileRows);
  using Weights = WeightChunk<Term>;
  /// The choices that share one decoding of the weights. Wide chunks leave fewer registers.
  static constexpr int Batch = sizeof(Weights) > 32 ? 32 : 48;

  struct Shared {
    u16 inputs[2][Batch][4][32 + 8]; // Padded, so that a warp's loads meet in no bank.
    u32 count;                       // The choices follow: at most one for each row of the piece.
  };

public:
  /// A job.
  static MLXCEL_INLINE void multiply(const Arguments &args, int block) {
    Shared &shared = *reinterpret_cast<Shared *>(sharedMemory());
    const int expert = block / BlocksPerExpert;
    const int count = findChoices(args, expert, shared);
    const int tile = 2 * (block % BlocksPerExpert * JobWarps + warpIndex());
#pragma unroll 1
    for (int first = 0; first < count; first += Batch)
      multiplyBatch(args, shared, expert, tile, choicesOf(shared) + first,
                    count - first < Batch ? count - first : Batch);
  }

private:
  static MLXCEL_INLINE u32 *choicesOf(Shared &shared) { return &shared.count + 1; }

  /// Their order varies, but no result depends on it.
  static MLXCEL_INLINE int findChoices(const Arguments &args, int expert, Shared &shared) {
    if (threadIdx.x == 0)
      shared.count = 0;
    __syncthreads();
    const int *ids = operand<int>(args, Routing::IdsOperand);
    const int choices = args.rowCount * Routing::Count;
    constexpr int InFlight = 8;
    for (int first = threadIdx.x; first < choices; first += InFlight * JobThreads) {
      int chosen[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i)
        chosen[i] = first + i * JobThreads < choices ? ids[first + i * JobThreads] : -1;
#pragma unroll
      for (int i = 0; i < InFlight; ++i)
        if (chosen[i] == expert)
          choicesOf(shared)[atomicAdd(&shared.count, 1U)] = first + i * JobThreads;
    }
    __syncthreads();
    return shared.count;
  }

  static MLXCEL_INLINE void fetchInputs(const Arguments &args, Shared &shared, const u32 *choices,
                                        int count, int step) {
#pragma unroll 1
    for (int i = threadIdx.x / 16; i < count; i += JobThreads / 16) {
      const u32 choice = choices[i], piece = threadIdx.x % 16;
      const u16 *from = Input::slice(args, choice / Routing::Count,
                                     Term::Routing == Routed::Summed ? choice % Routing::Count : 0);
      copyAsync(&shared.inputs[step % 2][i][piece / 4][piece % 4 * 8],
                from + step * StepColumns + piece * 8);
    }
    commitCopies();
  }

  /// A lane's chunk is its own 32 columns of the step. The mma does not mind which columns a lane
  /// brings, as long as both operands agree.
  static MLXCEL_INLINE void multiplyBatch(const Arguments &args, Shared &shared, int expert,
                                          int tile, const u32 *choices, int count) {
    const int lane = laneIndex();
    const auto load = [&](int which, int step) {
      return Weights(args, expert, tile + which < Tiles ? tile + which : Tiles - 1, step);
    };
    float sums[Batch / 8][4] = {};
    Weights next[2] = {load(0, 0), load(1, 0)};
    fetchInputs(args, shared, choices, count, 0);
#pragma unroll 1
    for (int step = 0; step < Steps; ++step) {
      u32 upper[16], lower[16];
      next[0].decode(upper);
      next[1].decode(lower);
      waitForCopies<0>();
      __syncthreads();
      if (step + 1 < Steps) {
        next[0] = load(0, step + 1);
        next[1] = load(1, step + 1);
        fetchInputs(args, shared, choices, count, step + 1);
      }
#pragma unroll
      for (int group = 0; group < Batch / 8; ++group) {
        if (8 * group >= count)
          break;
        const u16 *input = shared.inputs[step % 2][8 * group + lane / 4][lane % 4];
#pragma unroll
        for (int j = 0; j < 16; j += 4) {
          const auto x = loadVector<4>(reinterpret_cast<const u32 *>(input) + j);
          mmaBFloat(sums[group], {upper[j], lower[j], upper[j + 1], lower[j + 1]}, x.at[0],
                    x.at[1]);
          mmaBFloat(sums[group], {upper[j + 2], lower[j + 2], upper[j + 3], lower[j + 3]}, x.at[2],
                    x.at[3]);
        }
      }
    }

#pragma unroll
    for (int group = 0; group < Batch / 8; ++group)
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int index = 8 * group + lane % 4 * 2 + i % 2;
        const int row = (tile + i / 2) * TileRows + lane / 4;
        if (index < count && row < Term::Rows)
          scratchAt<float>(args, Offset)[u64(choices[index]) * Term::Rows + row] = sums[group][i];
      }
    __syncthreads();
  }
};

} // namespace mlxcel::kernels::prefill
