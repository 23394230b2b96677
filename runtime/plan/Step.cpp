#include "runtime/plan/Step.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {

Step concatenate(Step first, const Step &second) {
  const int before = first.size();
  for (kernels::Segment segment : second.segments) {
    segment.firstRow += before;
    first.segments.push_back(segment);
  }
  for (const int parent : second.parents)
    first.parents.push_back(parent < 0 ? parent : before + parent);
  std::ranges::copy(second.rows, std::back_inserter(first.rows));
  std::ranges::copy(second.ropePositions, std::back_inserter(first.ropePositions));
  first.tokenMasks.clear();
  return first;
}

StepBuilder &StepBuilder::add(Start start, std::span<const int32_t> tokens) {
  if (tokens.empty())
    fail("a segment has at least one row");
  built.segments.push_back(
      {start.slot, built.size(), int(tokens.size()), start.position, start.pending});
  for (int position = start.position; const int32_t token : tokens) {
    built.parents.push_back(position == start.position ? -1 : built.size() - 1);
    built.ropePositions.push_back({{position, position, position}});
    built.rows.push_back({.token = token,
                          .slot = start.slot,
                          .position = position,
                          .first = start.position,
                          .end = position + 1,
                          .pending = start.pending});
    ++position;
  }
  return *this;
}

StepBuilder &StepBuilder::seeingUpTo(int end) {
  for (Row &row : std::span(built.rows).subspan(rowOf(0)))
    row.end = end;
  return *this;
}

StepBuilder &StepBuilder::placing(int index, kernels::RopePosition position) {
  built.ropePositions.at(rowOf(index)) = position;
  return *this;
}

StepBuilder &StepBuilder::masking(int index, TokenMask allowed) {
  const size_t row = rowOf(index);
  built.rows.at(row).masked = 1;
  built.tokenMasks.resize(std::max(built.tokenMasks.size(), row + 1));
  built.tokenMasks[row] = std::move(allowed);
  return *this;
}

StepBuilder &StepBuilder::reporting(int likeliest) {
  if (likeliest < 0 || likeliest > kernels::LogprobReport::MostLikeliest)
    fail("a row reports up to {} likely tokens, not {}", kernels::LogprobReport::MostLikeliest,
         likeliest);
  for (Row &row : std::span(built.rows).subspan(rowOf(0)))
    row.logprobs = 1 + likeliest;
  return *this;
}

} // namespace mlxcel
