// Schedules kernels/cuda/TopRuns.h.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/RunCandidates.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::cuda {

Schedule schedule(const TopRunsShape &shape, const ScheduleRequest &request) {
  constexpr int MostSplits = 16;
  const int heads = shape.query.width / shape.key.width;
  const int sharedBytes = int(sizeof(kernels::RunCandidates)) + 8 * JobList::Warps +
                          2 * kernels::roundUp(heads, 8) * (shape.key.width + 32);
  if (sharedBytes > request.target.sharedBytesPerBlock)
    fail("{} heads of {} need {} bytes of shared memory, but a block has {}", heads,
         shape.key.width, sharedBytes, request.target.sharedBytesPerBlock);
  const int splits = std::clamp(2 * request.target.multiprocessors / request.rows, 1, MostSplits);

  Schedule schedule{.includes = {"kernels/cuda/TopRuns.h"}};
  reserveScratch(schedule, int64_t(2) * request.rows * shape.query.width);
  const int64_t chosenOffset =
      reserveScratch(schedule, splits > 1 ? int64_t(8) * request.rows * splits * shape.count : 0);
  schedule.declarations = constantsStruct("Tile", {{"Splits", splits},
                                                   {"ChosenOffset", chosenOffset},
                                                   {"SharedBytes", sharedBytes}}) +
                          "using Skeleton = TopRuns<Shape, Tile>;\n";

  JobList hooks;
  hooks.eachRow(kernels::ceilDiv(heads, JobList::Warps),
                "Skeleton::stageQueries(args, row, block);");
  hooks.eachRow(1, "Skeleton::appendKey(args, row);");
  const auto phase = [&](std::string suffix, std::string call, int blocksPerRow) {
    return ScheduledPhase{.suffix = std::move(suffix),
                          .call = std::move(call),
                          .grid = {Extent{.divisor = 1}, Extent{blocksPerRow}},
                          .threads = JobList::Threads,
                          .sharedBytes = sharedBytes,
                          .blocksPerMultiprocessor = 2};
  };
  schedule.phases = {hooks.phase("hooks"), phase("", "Skeleton(args).choose();", splits)};
  if (splits > 1)
    schedule.phases.push_back(phase("merge", "Skeleton(args).merge();", 1));
  return schedule;
}

} // namespace mlxcel::cuda
