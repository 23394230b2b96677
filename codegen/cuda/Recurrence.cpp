// Schedules kernels/cuda/recurrence/.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Arguments.h"
#include "kernels/common/RecurrenceChunks.h"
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

/// How blocks share out the state.
struct Division {
  int lanes, columns, blocksPerHead;
  int inputBytes; // Of one row, in shared memory.

  Division(const RecurrenceShape &shape, int lanes)
      : lanes(lanes), columns(StateThreads / lanes),
        blocksPerHead(ceilDiv(shape.valueSize, columns)),
        inputBytes(4 * (2 * roundUp(shape.keySize, 4) + columns + 4)) {}
};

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
  const auto window = [&] { return std::min(slots + kernels::MaxSequenceRows - 1, request.rows); };
  const auto sharedBytes = [&] {
    return (parks ? slots : 1) * stateBytes +
           window() * (division.inputBytes + 4 * division.columns) +
           request.rows * int(sizeof(kernels::Row)) + 2 * SinkBytes;
  };
  while (slots > 1 && sharedBytes() > sharedBytesOf(request.target, blocksPerMultiprocessor))
    --slots;
  return {.includes = {"kernels/cuda/recurrence/DecodeMany.h"},
          .declarations = constantsStruct("Tile", {{"Rows", request.rows},
                                                   {"Lanes", division.lanes},
                                                   {"Slots", slots},
                                                   {"Window", window()},
                                                   {"Parks", parks},
                                                   {"SharedBytes", sharedBytes()}}),
          .phases = {{.call = "recurrence::DecodeMany<Shape, Tile>::run(args);",
                      .grid = {blocks, Extent{ceilDiv(request.rows, slots)}},
                      .threads = 2 * StateThreads,
                      .sharedBytes = sharedBytes(),
                      .blocksPerMultiprocessor = blocksPerMultiprocessor}}};
}

Schedule schedulePrefill(const RecurrenceShape &shape, const Division &division,
                         const ScheduleRequest &request) {
  using namespace kernels::recurrence;
  Schedule schedule{.includes = {"kernels/cuda/Epilogue.h", "kernels/cuda/recurrence/Scan.h"}};
  const int64_t chunks = ceilDiv(request.rows, ChunkRows);
  const auto floats = [&](int perRow) {
    return reserveScratch(schedule, 4 * chunks * ChunkRows * perRow);
  };
  const int keyFloats = shape.keyHeads * paddedKeySize(shape.keySize);
  const int width = shape.heads * shape.valueSize;
  const int stageBytes = scanStageBytes(shape.keySize);
  // Each block claims its share of a multiprocessor, or some would be crowded while others idle.
  const int scanBlocks = shape.heads * ceilDiv(shape.valueSize, ScanColumns);
  const int share =
      sharedBytesOf(request.target, scanBlocks > request.target.multiprocessors ? 2 : 1);
  const int stages = std::clamp(share / stageBytes, 1, 4);
  int sharingHeads = 4;
  while (shape.heads / shape.keyHeads % sharingHeads)
    --sharingHeads;
  schedule.declarations =
      constantsStruct(
          "Tile",
          {{"Lanes", division.lanes},
           {"SharingHeads", sharingHeads},
           {"Stages", stages},
           {"Queries", floats(keyFloats)},
           {"Keys", floats(keyFloats)},
           {"Values", floats(shape.heads * roundUp(shape.valueSize, ScanColumns))},
           {"Gates", floats(2 * shape.heads)},
           {"Mixings", reserveScratch(schedule, chunks * shape.heads * int(sizeof(ChunkMixing)))},
           {"Results", floats(width)}}) +
      "using Staging = recurrence::Staging<Shape, Tile>;\n";

  JobList hooks, epilogue;
  hooks.once(int64_t(shape.heads) * division.blocksPerHead, "Staging::settleState(args, block);");
  hooks.eachRow(ceilDiv(shape.keyHeads, JobList::Warps),
                "Staging::stageQueries(args, row, block);");
  hooks.eachRow(ceilDiv(shape.keyHeads, JobList::Warps), "Staging::stageKeys(args, row, block);");
  hooks.eachRow(ceilDiv(shape.heads, JobList::Warps), "Staging::stageValues(args, row, block);");
  hooks.eachRow(ceilDiv(shape.heads, JobList::Threads), "Staging::stageGates(args, row, block);");
  epilogue.once(int64_t(shape.heads) * division.blocksPerHead, "Staging::blankLog(args, block);");
  epilogue.eachRow(ceilDiv(width, JobList::BlockColumns),
                   fmt::format("finishColumns<Shape::Epilogue, "
                               "StoredSums<Tile::Results, {}>>(args, row, block);",
                               width));
  schedule.phases = {hooks.phase("hooks"),
                     {.suffix = "chunks",
                      .call = "recurrence::Chunk<Shape, Tile>::mix(args);",
                      .grid = {Extent{.divisor = ChunkRows},
                               Extent{ceilDiv(shape.heads / sharingHeads, JobList::Warps)}},
                      .threads = JobList::Threads,
                      .sharedBytes = JobList::Warps * MixingWorkBytes,
                      .blocksPerMultiprocessor = 2},
                     {.call = "recurrence::Scan<Shape, Tile>::run(args);",
                      .grid = {Extent{shape.heads}, Extent{ceilDiv(shape.valueSize, ScanColumns)}},
                      .threads = 32 * ScanWarps,
                      .sharedBytes = std::min(std::max(stages * stageBytes, share),
                                              request.target.sharedBytesPerBlock)},
                     epilogue.phase("finish")};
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
  return request.prefill ? schedulePrefill(shape, division, request)
                         : scheduleDecode(shape, division, request);
}

} // namespace mlxcel::cuda
