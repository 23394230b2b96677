// What one run of a program works on. kernels/common/Arguments.h says what each table means.
#pragma once

#include "kernels/common/Arguments.h"

#include <cstdint>
#include <span>
#include <vector>

namespace mlxcel {

using kernels::Row;

/// A bit for each token that a row may draw. An empty one allows them all.
using TokenMask = std::vector<uint32_t>;

struct Step {
  std::vector<kernels::Segment> segments;
  // For each row.
  std::vector<Row> rows;
  std::vector<kernels::RopePosition> ropePositions;
  std::vector<kernels::Draw> draws;
  /// Up to the last row that has one.
  std::vector<TokenMask> tokenMasks;

  int size() const { return int(rows.size()); }
};

/// The rows of one and then of the other, without their masks.
Step concatenate(Step first, const Step &second);

/// Those rows alone, for the program that settles the paths that end in them.
Step leavesOf(const Step &step, std::span<const int> rows);

/// Makes every step, so that its tables agree with each other.
class StepBuilder {
public:
  /// Where a sequence's segment begins.
  struct Start {
    int slot = 0, position = 0, pending = 0;
    int ropeShift = 0; // From a position to RoPE's, which pictures may have left behind.
  };

  /// Adds a segment of text: each row follows the one before, and sees all up to itself.
  StepBuilder &add(Start start, std::span<const int32_t> tokens);
  StepBuilder &add(Start start, int32_t token) { return add(start, {&token, 1}); }

  // These change the segment just added. `index` counts its rows.
  /// Makes it a tree. Each row but the first follows the earlier one that `parents` gives for it.
  StepBuilder &branching(std::span<const int> parents);
  /// For a drafter: its first row foresees that draw, and each further row the next.
  StepBuilder &foreseeing(kernels::Draw first);
  /// All its rows see the positions below `end`, be that more or less than their own.
  StepBuilder &seeingUpTo(int end);
  StepBuilder &placing(int index, kernels::RopePosition position);
  StepBuilder &masking(int index, TokenMask allowed);
  /// All its rows ask for a `kernels::LogprobReport` with so many of the likeliest tokens.
  StepBuilder &reporting(int likeliest);

  const Step &step() const { return built; }

private:
  int rowOf(int index) const { return built.segments.back().firstRow + index; }

  Step built;
};

} // namespace mlxcel
