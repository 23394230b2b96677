// For many rows: which part of a matrix a block multiplies, by which rows, and where the sums
// go.
//
// A strip is `Tile::BlockTiles` tiles of one matrix, for one group of rows. Its slabs are cut into
// tasks just as for one row, and a result is its tasks' sums, added in order. A block takes a range
// of them. Dense and routed work both have:
//
//   first, end                         The block's tasks, counted through all the strips.
//   Tasks                              Of a strip.
//   expert(group)                      The matrix.
//   isReal(group, index)               Whether the group has an `index`th row.
//   member(group, index)               A number for that row.
//   keeps(member)                      Whether the scratch has a place for its sums.
//   withInput(args, group, first, more, body)
//                                      Calls `body(record, slice)` for row `first + more`.
//   adds(strip)                        Whether the block may add up the strip's tasks.
//   destination(args, strip, task)     Where its sums go.
#pragma once

#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/Vector.h"
#include "kernels/cuda/matmul/ExpertGroups.h"

namespace mlxcel::kernels::matmul {

/// The sum for a member and a column of the strip goes to `start[member * pitch + column]`.
struct Destination {
  float *start;
  u32 pitch;
};

/// The blocks share out the tasks evenly, so a strip may be cut. The block that begins it adds up
/// what it has. The tasks after that are left loose, and the epilogue adds them.
template <typename Term, typename Tile>
class DenseDivision {
public:
  static constexpr u32 Tasks = Tile::Split, StripColumns = Tile::BlockTiles * TileRows;

  /// For `finishColumns`.
  template <int Run>
  static MLXCEL_INLINE Vector<float, Run> read(const Arguments &args, u32 row, u32 column) {
    const DenseDivision division(args);
    const u32 strip = column / StripColumns, inStrip = column % StripColumns;
    const u32 added = division.firstTask(division.beginner(strip) + 1) - strip * Tasks;
    Vector<float, Run> sum = loadVector<Run>(sums(args) + row * Term::Rows + column);
    const float *loose = division.loose(args, row / Tile::BlockRows, strip, 0) +
                         row % Tile::BlockRows * StripColumns + inStrip;
#pragma unroll
    for (u32 task = 1; task < Tasks; ++task) {
      // Minus zero changes no sum. So all the loads can be in flight together.
      Vector<float, Run> next;
#pragma unroll
      for (int c = 0; c < Run; ++c)
        next.at[c] = -0.0F;
      if (task >= added)
        next = loadVector<Run>(loose + task * TaskFloats);
#pragma unroll
      for (int c = 0; c < Run; ++c)
        sum.at[c] += next.at[c];
    }
    return sum;
  }

protected:
  static constexpr u32 Strips = ceilDiv(Term::Rows, StripColumns);
  static constexpr u32 TaskFloats = Tile::BlockRows * StripColumns;

  /// Each group of rows has its share of the blocks. They read the same weights at the same time,
  /// so all but one find them in L2.
  explicit MLXCEL_INLINE DenseDivision(const Arguments &args)
      : groups(Tile::Rows > Tile::BlockRows ? ceilDiv(args.rowCount, Tile::BlockRows) : 1),
        blocks(Tile::Blocks / groups) {}

  MLXCEL_INLINE u32 firstTask(u32 block) const { return block * (Strips * Tasks) / blocks; }
  MLXCEL_INLINE u32 beginner(u32 strip) const {
    return ((strip * Tasks + 1) * blocks - 1) / (Strips * Tasks);
  }

  static MLXCEL_INLINE float *sums(const Arguments &args) {
    return scratchAt<float>(args, Tile::SumsOffset);
  }

  /// A block leaves at most one strip unfinished, so there is room for a strip a block.
  MLXCEL_INLINE float *loose(const Arguments &args, u32 group, u32 strip, u32 task) const {
    const u32 place = group * blocks + (Strips <= blocks ? strip : beginner(strip));
    return scratchAt<float>(args, Tile::LooseOffset) + (place * Tasks + task) * TaskFloats;
  }

  u32 groups, blocks;
};

template <typename Term, typename Tile>
class DenseWork : public DenseDivision<Term, Tile> {
  using Base = DenseDivision<Term, Tile>;

public:
  u32 first, end;

  MLXCEL_INLINE DenseWork(const Arguments &args, u32 block)
      : Base(args), ownGroup(block % this->groups),
        rows(args.rowCount - ownGroup * Tile::BlockRows) {
    const u32 own = block / this->groups;
    first = this->firstTask(own);
    end = own < this->blocks ? this->firstTask(own + 1) : first;
  }

  static MLXCEL_INLINE u32 expert(u32) { return 0; }
  MLXCEL_INLINE bool isReal(u32, u32 index) const { return index < rows; }
  static MLXCEL_INLINE int member(u32, u32 index) { return int(index); }
  static MLXCEL_INLINE bool keeps(int) { return true; }
  MLXCEL_INLINE bool adds(u32 strip) const { return strip * Base::Tasks >= first; }

  /// The scratch has records and sums for whole groups, so rows past the last need no test.
  template <typename Body>
  MLXCEL_INLINE void withInput(const Arguments &args, u32, u32 first, u32 more, Body &&body) const {
    body(scratchAt<u8>(args, (firstRow() + more) * Tile::RecordBytes) + first * Tile::RecordBytes,
         0);
  }

  MLXCEL_INLINE Destination destination(const Arguments &args, u32 strip, u32 task) const {
    if (adds(strip))
      return {Base::sums(args) + firstRow() * Term::Rows + strip * Base::StripColumns, Term::Rows};
    return {this->loose(args, ownGroup, strip, task), Base::StripColumns};
  }

private:
  MLXCEL_INLINE u32 firstRow() const { return ownGroup * Tile::BlockRows; }

  u32 ownGroup, rows;
};

/// A group is the rows that chose one expert, and a member is row * Count + choice. The sums lie as
/// [member][column], or as [member][task][column] where the experts' results are added.
template <typename Term, typename Tile, typename Routing>
class RoutedWork {
  static constexpr bool Summed = Term::Routing == Routed::Summed;
  static constexpr u32 StripColumns = Tile::BlockTiles * TileRows;
  static constexpr u32 Strips = ceilDiv(Term::Rows, StripColumns);
  using Groups = ExpertGroups<Routing, Term::Experts, Tile::Rows, Tile::BlockRows>;
  static_assert(sizeof(Groups) <= Tile::GroupsBytes);

public:
  static constexpr u32 Tasks = Tile::Split / (Summed ? Routing::Count : 1);
  u32 first, end;

  MLXCEL_INLINE RoutedWork(const Arguments &args, u32 block) {
    constexpr u32 PerUnit = Summed ? 1 : Tasks;
    const u32 units = groups().template form<Tile::Threads>(args) * (Strips * Tasks / PerUnit);
    first = u32(u64(block) * units / Tile::Blocks) * PerUnit;
    end = u32(u64(block + 1) * units / Tile::Blocks) * PerUnit;
  }

  static MLXCEL_INLINE u32 expert(u32 group) { return groups().experts[group]; }
  static MLXCEL_INLINE int member(u32 group, u32 index) { return groups().members[group][index]; }
  static MLXCEL_INLINE bool isReal(u32 group, u32 index) { return keeps(member(group, index)); }
  static MLXCEL_INLINE bool keeps(int member) { return member >= 0; }
  static MLXCEL_INLINE bool adds(u32) { return !Summed; }

  template <typename Body>
  static MLXCEL_INLINE void withInput(const Arguments &args, u32 group, u32 first, u32 more,
                                      Body &&body) {
    if (const int own = member(group, first + more); own >= 0)
      body(scratchAt<u8>(args, u32(own) / Routing::Count * Tile::RecordBytes),
           Summed ? u32(own) % Routing::Count : 0);
  }

  static MLXCEL_INLINE Destination destination(const Arguments &args, u32 strip, u32 task) {
    float *start = scratchAt<float>(args, Tile::SumsOffset) + strip % Strips * StripColumns;
    return Summed ? Destination{start + task * Term::Rows, Tasks * Term::Rows}
                  : Destination{start, Term::Rows};
  }

private:
  static MLXCEL_INLINE Groups &groups() {
    return *reinterpret_cast<Groups *>(sharedMemory() + Tile::GroupsOffset);
  }
};

} // namespace mlxcel::kernels::matmul
