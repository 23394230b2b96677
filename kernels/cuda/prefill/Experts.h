// A routed term over a piece. One job lists the choices that picked each expert. Then a block takes
// some rows of one expert's matrix, and multiplies on tensor cores, decoding the weights as it
// goes. A choice is row * Count + k, and its result is that row of the product in the scratch.
#pragma once

#include "kernels/common/PieceExperts.h"
#include "kernels/cuda/prefill/Dequantise.h"
#include "kernels/cuda/prefill/Inputs.h"

namespace mlxcel::kernels::prefill {

/// In the scratch, for each expert: a count, and room for a choice of each of `Rows` rows.
template <typename Routing, u64 Offset, int Rows>
struct Choices {
  static constexpr int PerRow = Routing::Count;

  static MLXCEL_INLINE u32 *of(const Arguments &args, int expert) {
    return scratchAt<u32>(args, Offset) + expert * (1 + Rows);
  }

  /// A job, with a word of shared memory. Their order varies, but no result depends on it.
  static MLXCEL_INLINE void list(const Arguments &args, int expert) {
    u32 &count = *reinterpret_cast<u32 *>(sharedMemory());
    if (threadIdx.x == 0)
      count = 0;
    __syncthreads();
    const int *ids = operand<int>(args, Routing::IdsOperand);
    const int choices = args.rowCount * PerRow;
    constexpr int InFlight = 16;
    for (int first = threadIdx.x; first < choices; first += InFlight * JobThreads) {
      int chosen[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i)
        chosen[i] = first + i * JobThreads < choices ? ids[first + i * JobThreads] : -1;
#pragma unroll
      for (int i = 0; i < InFlight; ++i)
        if (chosen[i] == expert)
          of(args, expert)[1 + atomicAdd(&count, 1U)] = first + i * JobThreads;
    }
    __syncthreads();
    if (threadIdx.x == 0)
      *of(args, expert) = count;
  }
};

template <typename Term, typename Listed, typename Input, u64 Offset>
class Experts {
  static constexpr int Threads = 32 * ExpertWarps, Steps = ceilDiv(Term::Columns, StepColumns);
  static constexpr int Tiles = ceilDiv(Term::Rows, TileRows);
  static constexpr int WarpTiles = expertWarpTiles(Term::Format::IsFloat);
  static constexpr int BlocksPerExpert =
      ceilDiv(Term::Rows, expertBlockRows(Term::Format::IsFloat));
  /// A batch has one of a few sizes, so that no branch stands between its products.
  static constexpr int Sizes = 4, SizeStep = ExpertBatch / Sizes;
  static constexpr int RowPieces = StepColumns / 8;
  using Weights = WeightChunk<Term>;

  struct Shared {
    Vector<u32, 4> inputs[2][ExpertBatch][RowPieces];
    u32 choices[ExpertBatch];
  };
  static_assert(sizeof(Shared) == ExpertSharedBytes);

public:
  /// A job of `ExpertWarps` warps.
  static MLXCEL_INLINE void multiply(const Arguments &args, int block) {
    const int expert = block / BlocksPerExpert;
    const int tile = WarpTiles * (block % BlocksPerExpert * ExpertWarps + warpIndex());
    const u32 *choices = Listed::of(args, expert);
#pragma unroll 1
    for (int left = int(*choices++); left > 0;) {
      const int even = roundUp(ceilDiv(left, ceilDiv(left, ExpertBatch)), SizeStep);
      const int count = even < left ? even : left;
      // Spare places repeat the last choice.
      if (int(threadIdx.x) < even)
        shared().choices[threadIdx.x] = choices[int(threadIdx.x) < count ? threadIdx.x : count - 1];
      unrolled<Sizes>([&](auto index) {
        constexpr int Batch = (decltype(index)::value + 1) * SizeStep;
        if (even == Batch)
          multiplyBatch<Batch>(args, expert, tile, count);
      });
      __syncthreads();
      choices += count;
      left -= count;
    }
  }

private:
  static MLXCEL_INLINE Shared &shared() { return *reinterpret_cast<Shared *>(sharedMemory()); }

  /// Puts the pieces that 8 lanes read at once in different banks.
  static MLXCEL_INLINE u32 swizzled(u32 row, u32 piece) {
    return piece ^ (piece / 8 * 2 + row % 2);
  }

  template <int Batch>
  static MLXCEL_INLINE void fetchInputs(const Arguments &args, int step) {
    const u32 own = threadIdx.x / RowPieces, piece = threadIdx.x % RowPieces;
#pragma unroll
    for (int first = 0; first < Batch; first += Threads / RowPieces) {
      const u32 choice = shared().choices[first + own];
      const u16 *from = Term::Routing == Routed::Summed
                            ? Input::slice(args, 0, choice)
                            : Input::slice(args, choice / Listed::PerRow, 0);
      copyAsync(&shared().inputs[step % 2][first + own][swizzled(own, piece)],
                from + (step * StepColumns + piece * 8));
    }
    commitCopies();
  }

  /// A lane's chunk is its own 32 columns of the step. The mma does not mind which columns a lane
  /// brings, as long as both operands agree.
  template <int Batch>
  static MLXCEL_INLINE void multiplyBatch(const Arguments &args, int expert, int tile, int count) {
    const u32 lane = laneIndex();
    Weights next[WarpTiles];
    const auto loadWeights = [&](int step) {
#pragma unroll
      for (int t = 0; t < WarpTiles; ++t)
        next[t] = Weights(args, expert, tile + t < Tiles ? tile + t : Tiles - 1, step);
    };
    loadWeights(0);
    __syncthreads();
    fetchInputs<Batch>(args, 0);

    float sums[Batch / 8][WarpTiles / 2][4] = {};
#pragma unroll 1
    for (int step = 0; step < Steps; ++step) {
      u32 pairs[WarpTiles][16];
#pragma unroll
      for (int t = 0; t < WarpTiles; ++t)
        next[t].decode(pairs[t]);
      waitForCopies<0>();
      __syncthreads();
      if (step + 1 < Steps) {
        loadWeights(step + 1);
        fetchInputs<Batch>(args, step + 1);
      }
#pragma unroll
      for (int piece = 0; piece < 4; ++piece)
#pragma unroll
        for (int octet = 0; octet < Batch / 8; ++octet) {
          const Vector<u32, 4> x =
              shared()
                  .inputs[step % 2][8 * octet + lane / 4][swizzled(lane / 4, lane % 4 * 4 + piece)];
#pragma unroll
          for (int i = 0; i < WarpTiles; ++i) {
            const int half = i / (WarpTiles / 2), two = i % (WarpTiles / 2);
            const u32 *upper = &pairs[2 * two][4 * piece + 2 * half];
            const u32 *lower = &pairs[2 * two + 1][4 * piece + 2 * half];
            mmaBFloat(sums[octet][two], {upper[0], lower[0], upper[1], lower[1]}, x.at[2 * half],
                      x.at[2 * half + 1]);
          }
        }
    }
    store(args, sums, tile * TileRows + lane / 4, count);
  }

  template <int Octets>
  static MLXCEL_INLINE void store(const Arguments &args,
                                  const float (&sums)[Octets][WarpTiles / 2][4], int firstRow,
                                  int count) {
#pragma unroll
    for (int i = 0; i < 2 * Octets; ++i) {
      const int index = i / 2 * 8 + laneIndex() % 4 * 2 + i % 2;
      float *to = scratchAt<float>(args, Offset) + u64(shared().choices[index]) * Term::Rows;
#pragma unroll
      for (int t = 0; t < WarpTiles; ++t)
        if (index < count && firstRow + t * TileRows < Term::Rows)
          (to + firstRow)[t * TileRows] = sums[i / 2][t / 2][t % 2 * 2 + i % 2];
    }
  }
};

} // namespace mlxcel::kernels::prefill
