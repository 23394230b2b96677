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
  std::ranges::copy(second.draws, std::back_inserter(first.draws));
  std::ranges::copy(second.rows, std::back_inserter(first.rows));
  std::ranges::copy(second.ropePositions, std::back_inserter(first.ropePositions));
  first.tokenMasks.clear();
  return first;
}

Step leavesOf(const Step &step, std::span<const int> rows) {
  Step leaves;
  for (const int row : rows)
    leaves.rows.push_back(step.rows[row]);
  return leaves;
}

StepBuilder &StepBuilder::add(Start start, std::span<const int32_t> tokens) {
  if (tokens.empty())
    fail("a segment has at least one row");
  built.segments.push_back(
      {start.slot, built.size(), int(tokens.size()), start.position, start.pending});
  for (int position = start.position; const int32_t token : tokens) {
    built.draws.push_back({position, 0});
    const int turned = position + start.ropeShift;
    built.ropePositions.push_back({{turned, turned, turned}});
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

StepBuilder &StepBuilder::branching(std::span<const int> parents) {
  const std::span rows = std::span(built.rows).subspan(rowOf(0));
  if (parents.size() != rows.size() || std::ssize(rows) > kernels::MaxSequenceRows)
    fail("a tree has up to {} rows, and a parent for each", kernels::MaxSequenceRows);
  for (int index = 1; index < std::ssize(rows); ++index) {
    if (parents[index] < 0 || parents[index] >= index)
      fail("row {} of a tree cannot follow row {}", index, parents[index]);
    const Row &parent = rows[parents[index]];
    const int back = index - parents[index], position = parent.position + 1;
    rows[index].bypassed = parent.bypassed << back | ((1U << (back - 1)) - 1);
    rows[index].position = position;
    rows[index].end = position + 1;
    const int turned = built.ropePositions[rowOf(parents[index])].axis[0] + 1;
    placing(index, {{turned, turned, turned}});
  }
  return *this;
}

StepBuilder &StepBuilder::foreseeing(kernels::Draw first) {
  for (kernels::Draw &draw : std::span(built.draws).subspan(rowOf(0)))
    draw = {first.position++, first.known};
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
