#include "runtime/plan/JointProgram.h"

#include <algorithm>

namespace mlxcel {
namespace {

/// What kernels assume of an operand.
constexpr uint64_t OperandAlignment = 16;

class Joiner {
public:
  Joiner(const Plan &plan, const Program &piece, const Program &decode, int pieceRows)
      : plan(plan), joint{&piece, &decode}, pieceRows(pieceRows),
        arenaRows(piece.rows + decode.rows) {}

  std::optional<JointProgram> join() && {
    using enum JointLaunch::Rows;
    auto twin = joint.piece->launches.begin();
    for (const Launch &launch : joint.decode->launches) {
      if (twin == joint.piece->launches.end() || twin->number != launch.number) {
        add(Step, launch, launch.overlapsPredecessor);
        continue;
      }
      const bool overlaps = launch.overlapsPredecessor && twin->overlapsPredecessor;
      add(usesState(launch) ? Piece : Both, *twin++, overlaps);
      if (usesState(launch))
        add(Step, launch, false);
    }
    return fits && twin == joint.piece->launches.end() ? std::optional(std::move(joint))
                                                       : std::nullopt;
  }

private:
  bool usesState(const Launch &launch) const {
    return std::ranges::any_of(launch.operands, [&](const Operand &operand) {
      return plan.buffers[operand.buffer].kind == Buffer::Kind::State;
    });
  }

  /// Each value gets room for `arenaRows`, which holds the step's padding too.
  void add(JointLaunch::Rows rows, Launch launch, bool overlaps) {
    const bool isStep = rows == JointLaunch::Rows::Step;
    const Program &own = isStep ? *joint.decode : *joint.piece;
    for (Operand &operand : launch.operands) {
      if (!operand.rowBytes)
        continue;
      const int firstRow = isStep && operand.isInPieces ? pieceRows : 0;
      operand.offset = operand.offset / own.rows * arenaRows + firstRow * operand.rowBytes;
      fits &= operand.offset % OperandAlignment == 0 &&
              operand.offset + own.rows * operand.rowBytes <= plan.buffers[operand.buffer].bytes;
    }
    launch.overlapsPredecessor = overlaps;
    joint.launches.push_back({rows, std::move(launch)});
  }

  const Plan &plan;
  JointProgram joint;
  const int pieceRows, arenaRows;
  bool fits = true;
};

} // namespace

std::optional<JointProgram> joinPrograms(const Plan &plan, int pieceRows, int stepRows) {
  const Program *piece = plan.find(Entry::Kind::Generate, Mode::Prefill, pieceRows + stepRows);
  const Program *decode = plan.find(Entry::Kind::Generate, Mode::Decode, stepRows);
  if (!piece || !decode || !piece->joinsSteps)
    return {};
  return Joiner(plan, *piece, *decode, pieceRows).join();
}

} // namespace mlxcel
