// The inputs of a wide decode step, evaluated once by a launch of their own. In the recurrence's
// launch a block would take four rows at a time, and every block of a key head would repeat them.
//
// Tile: Lanes a column, and the scratch offsets of Queries, Keys, Values and Gates.
#pragma once

#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/recurrence/Inputs.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class StagedRows {
  using State = Column<Shape, Tile::Lanes>;
  using RowInputs = Inputs<Shape, State::PerBlock>;
  static constexpr int KeyPitch = roundUp(Shape::KeySize, 4);
  static constexpr int ValuePitch = State::BlocksPerHead * State::PerBlock;

public:
  /// The pieces of 16 bytes that a block's `Inputs` are.
  static constexpr int Pieces = sizeof(RowInputs) / 16;

  /// A job, a warp a head.
  template <typename Hook, u64 Offset>
  static MLXCEL_INLINE void stageKeyHeads(const Arguments &args, int row, int block) {
    writeHeads<Hook, Shape::KeySize, KeyPitch>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return keyAt(args, Offset, row, head); });
  }

  /// Likewise.
  static MLXCEL_INLINE void stageValues(const Arguments &args, int row, int block) {
    writeHeads<typename Shape::Value, Shape::ValueSize, ValuePitch>(
        args, row, block * JobWarps + warpIndex(),
        [&](int head) { return valuesAt(args, row, head); });
  }

  /// A job, a thread a head.
  static MLXCEL_INLINE void stageGates(const Arguments &args, int row, int block) {
    if (const int head = block * JobThreads + threadIdx.x; head < Shape::Heads)
      writeGates<Shape>(args, row, head, true, gatesAt(args, row, head));
  }

  static MLXCEL_INLINE void fetch(const Arguments &args, int row, int piece, const State &state,
                                  RowInputs &to) {
    const int first = 4 * piece, keyHead = Shape::keyHead(state.head);
    const float *from =
        first < KeyPitch       ? keyAt(args, Tile::Queries, row, keyHead) + first
        : first < 2 * KeyPitch ? keyAt(args, Tile::Keys, row, keyHead) + first - KeyPitch
        : piece + 1 < Pieces
            ? valuesAt(args, row, state.head) + state.firstColumn + first - 2 * KeyPitch
            : gatesAt(args, row, state.head);
    copyAsync(reinterpret_cast<float *>(&to) + first, from);
  }

private:
  static MLXCEL_INLINE float *keyAt(const Arguments &args, u64 offset, u32 row, u32 keyHead) {
    return scratchAt<float>(args, offset) + (row * Shape::KeyHeads + keyHead) * KeyPitch;
  }
  static MLXCEL_INLINE float *valuesAt(const Arguments &args, u32 row, u32 head) {
    return scratchAt<float>(args, Tile::Values) + (row * Shape::Heads + head) * ValuePitch;
  }
  static MLXCEL_INLINE float *gatesAt(const Arguments &args, u32 row, u32 head) {
    return scratchAt<float>(args, Tile::Gates) + (row * Shape::Heads + head) * 4;
  }
};

} // namespace mlxcel::kernels::recurrence
