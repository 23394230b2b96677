// Schedules kernels/cuda/recurrence/ for a piece of a prompt.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/RecurrenceChunks.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel::cuda {

using kernels::ceilDiv;
using kernels::roundUp;

Schedule schedulePrefillRecurrence(const RecurrenceShape &shape, const ScheduleRequest &request,
                                   int lanes, int blocksPerHead) {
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
  const int resultOperand = shape.epilogue.addend < 0 ? shape.epilogue.copiesTo : -1;
  int sharingHeads = 4;
  while (shape.heads / shape.keyHeads % sharingHeads)
    --sharingHeads;
  schedule.declarations =
      constantsStruct(
          "Tile",
          {{"Lanes", lanes},
           {"SharingHeads", sharingHeads},
           {"Stages", stages},
           {"Queries", floats(keyFloats)},
           {"Keys", floats(keyFloats)},
           {"Values", floats(shape.heads * roundUp(shape.valueSize, ScanColumns))},
           {"Gates", floats(2 * shape.heads)},
           {"Mixings", reserveScratch(schedule, chunks * shape.heads * int(sizeof(ChunkMixing)))},
           {"ResultOperand", resultOperand},
           {"Results", resultOperand < 0 ? floats(width) : 0}}) +
      "using Staging = recurrence::Staging<Shape, Tile>;\n";

  JobList hooks, epilogue;
  hooks.once(int64_t(shape.heads) * blocksPerHead, "Staging::settleState(args, block);");
  hooks.eachRow(ceilDiv(shape.keyHeads, JobList::Warps),
                "Staging::stageQueries(args, row, block);");
  hooks.eachRow(ceilDiv(shape.keyHeads, JobList::Warps), "Staging::stageKeys(args, row, block);");
  hooks.eachRow(ceilDiv(shape.heads, JobList::Warps), "Staging::stageValues(args, row, block);");
  hooks.eachRow(ceilDiv(shape.heads, JobList::Threads), "Staging::stageGates(args, row, block);");
  epilogue.once(int64_t(shape.heads) * blocksPerHead, "Staging::blankLog(args, block);");
  if (resultOperand < 0)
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

} // namespace mlxcel::cuda
