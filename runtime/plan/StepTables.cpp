#include "runtime/plan/StepTables.h"

#include "kernels/common/Tree.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

constexpr uint64_t BytesPerRow =
    sizeof(Row) + sizeof(kernels::Segment) + sizeof(kernels::RopePosition) + sizeof(kernels::Draw);

std::vector<std::byte> layOut(const Step &step, int rowCount, int ticket) {
  std::vector<std::byte> packed(rowCount * BytesPerRow);
  kernels::Arguments tables{.rowCount = rowCount};
  StepTables::bind(tables, packed.data());
  for (int row = 0; row < rowCount; ++row) {
    tables.rows[row] = row < step.size() ? step.rows[row] : Row{.slot = -1, .end = 1};
    tables.rows[row].ticket = ticket;
  }
  std::ranges::copy(step.segments, tables.segments);
  std::ranges::copy(step.ropePositions, tables.ropePositions);
  std::ranges::copy(step.draws, tables.draws);
  return packed;
}

} // namespace

StepTables::StepTables(const Plan &plan) : contract(plan.contract) {
  for (const Program &program : plan.programs)
    largest = std::max(largest, (program.rows + (program.joinsSteps ? contract.sampledStride : 0)) *
                                    BytesPerRow);
}

void StepTables::checkRows(std::span<const Row> rows, Capacity capacity) {
  for (const Row &row : rows)
    if (row.slot < 0 || row.slot >= capacity.slots || row.position < 0 ||
        std::max(kernels::placeOf(row) + 1, row.end) > capacity.context)
      fail("position {} of slot {} is outside {} slots of {} positions", row.position, row.slot,
           capacity.slots, capacity.context);
}

void StepTables::bind(kernels::Arguments &args, std::byte *packed) {
  args.rows = reinterpret_cast<Row *>(packed);
  args.segments = reinterpret_cast<kernels::Segment *>(args.rows + args.rowCount);
  args.ropePositions = reinterpret_cast<kernels::RopePosition *>(args.segments + args.rowCount);
  args.draws = reinterpret_cast<kernels::Draw *>(args.ropePositions + args.rowCount);
}

std::vector<std::byte> StepTables::pack(const Step &step, const Program &program, Capacity capacity,
                                        int rowCount, int ticket) const {
  const bool decodes = program.mode == Mode::Decode;
  if (step.size() == 0 || step.size() > program.rows)
    fail("a program of {} rows was given {}", program.rows, step.size());
  if (!decodes && step.segments.size() > 1)
    fail("a piece is of one sequence, not {}", step.segments.size());
  if (!decodes && !step.tokenMasks.empty())
    fail("a piece takes no token mask");
  for (const kernels::Segment &segment : step.segments)
    if (decodes && segment.rows > contract.sequenceRows)
      fail("a sequence has at most {} rows in a step, not {}", contract.sequenceRows, segment.rows);
  checkRows(step.rows, capacity);
  return layOut(step, rowCount, ticket);
}

std::vector<std::byte> StepTables::packJoint(const Step &piece, const Step &step,
                                             Capacity capacity) {
  const Step both = concatenate(piece, step);
  checkRows(both.rows, capacity);
  return layOut(both, both.size(), 0);
}

} // namespace mlxcel
