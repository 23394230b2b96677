// Schedules kernels/cuda/recurrence/ for decode.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Arguments.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;

constexpr int StateThreads = 256;
constexpr int SinkBytes = 4 * StateThreads; // For `prefetchToL1`.
constexpr int MaxKeySize = 512;
/// Of a block.
constexpr int MostSlots = 8;
constexpr int MostParkingRows = 16;
/// From so many rows on, a launch of their own for the hooks repays itself.
constexpr int FewestStagedRows = 16;

/// How blocks share out the state.
struct Division {
  int lanes, columns, blocksPerHead;
  int inputBytes; // Of one row, in shared memory.

  Division(const RecurrenceShape &shape, int lanes)
      : lanes(lanes), columns(StateThreads / lanes),
        blocksPerHead(ceilDiv(shape.valueSize, columns)),
        inputBytes(4 * (2 * roundUp(shape.keySize, 4) + columns + 4)) {}
};

/// It lets the recurrence start at once, which brings its states up to date meanwhile.
ScheduledPhase stagingPhase(const RecurrenceShape &shape) {
  JobList jobs(JobList::Begin::Early);
  for (const auto &[hook, offset] : {std::pair("Query", "Queries"), {"Key", "Keys"}})
    jobs.eachRow(
        ceilDiv(shape.keyHeads, JobList::Warps),
        fmt::format("Staged::stageKeyHeads<Shape::{}, Tile::{}>(args, row, block);", hook, offset));
  jobs.eachRow(ceilDiv(shape.heads, JobList::Warps), "Staged::stageValues(args, row, block);");
  jobs.eachRow(ceilDiv(shape.heads, JobList::Threads), "Staged::stageGates(args, row, block);");
  return jobs.phase("hooks");
}

Schedule scheduleDecode(const RecurrenceShape &shape, const Division &division,
                        const ScheduleRequest &request) {
  const Extent blocks{int64_t(shape.heads) * division.blocksPerHead};
  // Half the registers, and a third of the shared memory for states, so as to start beside a
  // matvec.
  const int blocksPerMultiprocessor = shape.keySize <= 128 ? 2 : 1;
  if (request.rows == 1)
    return {
        .includes = {"kernels/cuda/recurrence/DecodeOne.h"},
        .phases = {{.call = fmt::format("recurrence::decodeOne<Shape, {}>(args);", division.lanes),
                    .grid = {blocks},
                    .threads = StateThreads + 128,
                    .sharedBytes = division.inputBytes + SinkBytes,
                    .blocksPerMultiprocessor = blocksPerMultiprocessor}}};

  const int stateBytes = 4 * division.columns * roundUp(shape.keySize, 4 * division.lanes);
  int slots = std::clamp(request.target.sharedBytesPerMultiprocessor / 3 / stateBytes, 1,
                         std::min(request.rows, MostSlots));
  // With many rows, most blocks start when the wait is long over.
  const bool parks = request.rows <= MostParkingRows;
  const auto window = [&] { return std::min(slots + request.sequenceRows - 1, request.rows); };
  const auto sharedBytes = [&] {
    return (parks ? slots : 1) * stateBytes +
           window() * (division.inputBytes + 4 * division.columns) +
           request.rows * int(sizeof(kernels::Row)) + 2 * SinkBytes;
  };
  while (slots > 1 && sharedBytes() > sharedBytesOf(request.target, blocksPerMultiprocessor))
    --slots;

  const bool isStaged = request.rows >= FewestStagedRows;
  Schedule schedule{.includes = {"kernels/cuda/recurrence/DecodeMany.h"}};
  const auto staged = [&](int rowFloats) {
    return reserveScratch(schedule, isStaged ? int64_t{4} * request.rows * rowFloats : 0);
  };
  const int keyFloats = shape.keyHeads * roundUp(shape.keySize, 4);
  schedule.declarations =
      constantsStruct("Tile", {{"Rows", request.rows},
                               {"Lanes", division.lanes},
                               {"Slots", slots},
                               {"Window", window()},
                               {"Parks", parks},
                               {"SharedBytes", sharedBytes()},
                               {"Staged", isStaged},
                               {"Queries", staged(keyFloats)},
                               {"Keys", staged(keyFloats)},
                               {"Values", staged(int(blocks.base) * division.columns)},
                               {"Gates", staged(4 * shape.heads)}}) +
      "using Staged = recurrence::StagedRows<Shape, Tile>;\n";
  if (isStaged)
    schedule.phases.push_back(stagingPhase(shape));
  schedule.phases.push_back({.call = "recurrence::DecodeMany<Shape, Tile>::run(args);",
                             .grid = {blocks, Extent{ceilDiv(request.rows, slots)}},
                             .threads = 2 * StateThreads,
                             .sharedBytes = sharedBytes(),
                             .blocksPerMultiprocessor = blocksPerMultiprocessor});
  return schedule;
}

} // namespace

Schedule schedule(const RecurrenceShape &shape, const ScheduleRequest &request) {
  if (std::max(shape.keySize, shape.valueSize) > MaxKeySize)
    fail("a GPU's recurrence takes heads of up to {} by {}, found {} by {}", MaxKeySize, MaxKeySize,
         shape.keySize, shape.valueSize);
  const int lanes = request.tile("lanes", 8, 32);
  if (!std::has_single_bit(unsigned(lanes)))
    fail("the tile 'lanes' must be 8, 16 or 32, found {}", lanes);
  const Division division(shape, lanes);
  return request.prefill ? schedulePrefillRecurrence(shape, request, lanes, division.blocksPerHead)
                         : scheduleDecode(shape, division, request);
}

} // namespace mlxcel::cuda
