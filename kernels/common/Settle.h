// Moves the state of an accepted path from its rows' places to their positions (Tree.h). Each row
// of the step is the last of one sequence's path, and each operand is a state.
//
// State: Kind, and its blocks: `BlockBytes` hold `Period` positions, and a ring has `Blocks`.
#pragma once

#include "kernels/common/Shapes.h"

namespace mlxcel::kernels::settle {

enum Kind { Paged, Ring, Flat };

/// A part of a block: from `Offset`, `Runs` runs that are `Stride` bytes apart. A run is `Lines`
/// adjacent lines, and a line has `Bytes` for each position.
template <u32 Offset, u32 Runs, u32 Stride, u32 Lines, u32 Bytes>
struct Strand {
  static constexpr u32 UnitBytes = Bytes % 4 == 0 ? 4 : Bytes % 2 == 0 ? 2 : 1;
  static constexpr u32 EntryUnits = Bytes / UnitBytes, Units = Runs * Lines * EntryUnits;

  static MLXCEL_INLINE u32 offsetOf(u32 unit, u32 index, u32 period) {
    const u32 line = unit / EntryUnits;
    return Offset + line / Lines * Stride + (line % Lines * period + index) * Bytes +
           unit % EntryUnits * UnitBytes;
  }
};

template <typename State>
MLXCEL_INLINE u8 *blockOf(const Arguments &args, u8 *state, u64 slot, u32 position) {
  const u32 block = position / State::Period, blocks = u32(args.context) / CacheBlock;
  const u64 index = State::Kind == Paged  ? args.pages[slot * blocks + block]
                    : State::Kind == Ring ? slot * State::Blocks + block % State::Blocks
                                          : slot * blocks + block;
  return state + index * State::BlockBytes;
}

/// One of `workers` takes its share of the units, and has the same ones at every position. A place
/// is never before its position, so going upwards overwrites nothing that is yet to move.
template <typename State, typename Strands>
MLXCEL_INLINE void movePath(const Arguments &args, int row, int operand, u32 worker, u32 workers) {
  const Row leaf = args.rows[row];
  auto *state = static_cast<u8 *>(args.operand[operand]);
  if (leaf.slot < 0 || leaf.bypassed == 0 || !state)
    return;
  for (u32 position = leaf.first; position <= u32(leaf.position); ++position) {
    const u32 place = placeSeenBy(leaf, int(position));
    if (place == position)
      continue;
    const u8 *from = blockOf<State>(args, state, leaf.slot, place);
    u8 *to = blockOf<State>(args, state, leaf.slot, position);
    unrolled<Strands::Size>([&](auto index) {
      using Part = At<decltype(index)::value, Strands>;
      constexpr u32 Period = State::Period, Unit = Part::UnitBytes;
      for (u32 unit = worker; unit < Part::Units; unit += workers) {
        const u8 *source = from + Part::offsetOf(unit, place % Period, Period);
        u8 *target = to + Part::offsetOf(unit, position % Period, Period);
        if constexpr (Unit == 4)
          *reinterpret_cast<u32 *>(target) = *reinterpret_cast<const u32 *>(source);
        else if constexpr (Unit == 2)
          *reinterpret_cast<u16 *>(target) = *reinterpret_cast<const u16 *>(source);
        else
          *target = *source;
      }
    });
  }
}

} // namespace mlxcel::kernels::settle
