// The jobs that evaluate a recurrence's hooks over a piece, and where they leave the results.
//
// Tile: Lanes a column, and the scratch offsets of Queries, Keys, Values, Gates and Mixings.
#pragma once

#include "kernels/common/RecurrenceChunks.h"
#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/SplitPair.h"
#include "kernels/cuda/recurrence/Inputs.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class Staging {
public:
  static constexpr int KeyPitch = paddedKeySize(Shape::KeySize);
  static constexpr int ValuePitch = roundUp(Shape::ValueSize, ScanColumns);

  static MLXCEL_INLINE u16 *query(const Arguments &args, u32 row, u32 keyHead) {
    return scratchAt<u16>(args, Tile::Queries) + (row * Shape::KeyHeads + keyHead) * 2 * KeyPitch;
  }
  static MLXCEL_INLINE u16 *key(const Arguments &args, u32 row, u32 keyHead) {
    return scratchAt<u16>(args, Tile::Keys) + (row * Shape::KeyHeads + keyHead) * 2 * KeyPitch;
  }
  static MLXCEL_INLINE float *values(const Arguments &args, u32 row, u32 head) {
    return scratchAt<float>(args, Tile::Values) + (row * Shape::Heads + head) * ValuePitch;
  }
  /// The decay, then the rate.
  static MLXCEL_INLINE float *gates(const Arguments &args, u32 row, u32 head) {
    return scratchAt<float>(args, Tile::Gates) + (row * Shape::Heads + head) * 2;
  }
  static MLXCEL_INLINE ChunkMixing &mixing(const Arguments &args, u32 chunk, u32 head) {
    return scratchAt<ChunkMixing>(args, Tile::Mixings)[chunk * Shape::Heads + head];
  }

  /// The last chunk is filled up with the last row, which weighs nothing there and is no NaN.
  static MLXCEL_INLINE u32 rowOf(const Arguments &args, int chunk, int index) {
    return chunk * ChunkRows + index < args.rowCount ? chunk * ChunkRows + index
                                                     : args.rowCount - 1;
  }

  static MLXCEL_INLINE void stageQueries(const Arguments &args, int row, int block) {
    if (const int head = block * JobWarps + warpIndex(); head < Shape::KeyHeads)
      writeSplit<typename Shape::Query>(args, row, head, query(args, row, head));
  }

  static MLXCEL_INLINE void stageKeys(const Arguments &args, int row, int block) {
    if (const int head = block * JobWarps + warpIndex(); head < Shape::KeyHeads)
      writeSplit<typename Shape::Key>(args, row, head, key(args, row, head));
  }

  static MLXCEL_INLINE void stageValues(const Arguments &args, int row, int block) {
    writeHeads<typename Shape::Value, Shape::ValueSize, ValuePitch>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return values(args, row, head); });
  }

  static MLXCEL_INLINE void stageGates(const Arguments &args, int row, int block) {
    const int head = block * JobThreads + threadIdx.x;
    if (head < Shape::Heads)
      writeGates<Shape>(args, row, head, true, gates(args, row, head));
  }

  /// Brings the stored state to the piece's first position.
  static MLXCEL_INLINE void settleState(const Arguments &args, int block) {
    static_assert(JobThreads == StateThreads);
    const Row at = args.rows[0];
    if (at.first == 0 || storedPosition(at.first - at.pending) < at.first)
      Column<Shape, Tile::Lanes>(args, at.slot, block).restore(at, at.first);
  }

  /// The scan has stored the state as of the piece's end, so a replay must add nothing to it.
  static MLXCEL_INLINE void blankLog(const Arguments &args, int block) {
    const Row at = args.rows[0];
    const Column<Shape, Tile::Lanes> state(args, at.slot, block);
    const int end = at.first + args.rowCount;
    for (int position = storedPosition(end); position < end; ++position)
      state.log(position, {}, /*decay=*/1, /*delta=*/0);
  }

private:
  template <typename Hook>
  static MLXCEL_INLINE void writeSplit(const Arguments &args, int row, int head, u16 *to) {
    using Values = Head<Hook, Shape::KeySize>;
    Values values(args, row, head);
    values.eachRun([&](u32 offset, const Vector<float, Values::Run> &run) {
      if constexpr (Values::Run == 1) {
        const SplitPair split(run.at[0], 0);
        to[offset] = u16(split.high);
        to[KeyPitch + offset] = u16(split.low);
      } else {
        Vector<u32, Values::Run / 2> high, low;
#pragma unroll
        for (int pair = 0; pair < Values::Run / 2; ++pair) {
          const SplitPair split(run.at[2 * pair], run.at[2 * pair + 1]);
          high.at[pair] = split.high;
          low.at[pair] = split.low;
        }
        storeVector(reinterpret_cast<u32 *>(to + offset), high);
        storeVector(reinterpret_cast<u32 *>(to + KeyPitch + offset), low);
      }
    });
    values.store(args);
    if (const int column = Shape::KeySize + laneIndex(); column < KeyPitch)
      to[column] = to[KeyPitch + column] = 0;
  }
};

} // namespace mlxcel::kernels::recurrence
