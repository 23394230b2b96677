// Picks the schedule of a kernel, and holds those of the small skeletons.
#include "codegen/cuda/Schedules.h"

#include "codegen/cuda/JobList.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel {
namespace cuda {

using kernels::ceilDiv;
using kernels::roundUp;

constexpr Extent EachRow{.divisor = 1};

int sharedBytesOf(const Target &target, int resident) {
  const int reserved = target.sharedBytesPerMultiprocessor - target.sharedBytesPerBlock;
  return target.sharedBytesPerMultiprocessor / resident - reserved;
}

Schedule schedule(const MapShape &shape, const ScheduleRequest &) {
  const HookShape &body = shape.body;
  const int threads = body.reductions ? std::min(roundUp(ceilDiv(body.span, 4), 32), 512) : 256;
  const int blocks = ceilDiv(body.width, body.reductions ? body.span : threads);
  return {.includes = {"kernels/cuda/Map.h"},
          .phases = {{.call = fmt::format("map<Shape, {}>(args);", threads),
                      .grid = {Extent{blocks}, shape.firstRows ? Extent{shape.firstRows} : EachRow},
                      .threads = threads}}};
}

Schedule schedule(const GatherShape &shape, const ScheduleRequest &) {
  constexpr int Threads = 128;
  const int blocks = shape.count * ceilDiv(shape.epilogue.width / shape.count, 4 * Threads);
  return {.includes = {"kernels/cuda/Map.h"},
          .phases = {{.call = fmt::format("gather<Shape, {}>(args);", Threads),
                      .grid = {Extent{blocks}, EachRow},
                      .threads = Threads}}};
}

static Schedule schedule(const HashGatherShape &, const ScheduleRequest &) {
  fail("a hashed table stays in its file, so its kernel needs the attribute dec.host");
}

static Schedule scheduleWideTopK(const TopKShape &shape, const ScheduleRequest &request) {
  constexpr int Threads = 256, PieceColumns = 16 * Threads;
  const int pieces = ceilDiv(shape.input.width, PieceColumns);
  return {.includes = {"kernels/cuda/WideTopK.h"},
          .declarations = constantsStruct(
              "Tile", {{"Threads", Threads}, {"PieceColumns", PieceColumns}, {"Pieces", pieces}}),
          .phases = {{.suffix = "pieces",
                      .call = "WideTopK<Shape, Tile>::shortlist(args);",
                      .grid = {Extent{pieces}, EachRow},
                      .threads = Threads},
                     {.call = "WideTopK<Shape, Tile>::choose(args);",
                      .grid = {EachRow},
                      .threads = Threads}},
          .scratchBytes = sizeof(uint64_t) * request.rows * pieces * shape.count};
}

Schedule schedule(const TopKShape &shape, const ScheduleRequest &request) {
  if (shape.input.width > WidestNarrowTopK)
    return scheduleWideTopK(shape, request);
  return {.includes = {"kernels/cuda/TopK.h"},
          .phases = {{.call = "topK<Shape>(args);", .grid = {EachRow}, .threads = 32}}};
}

static Schedule schedule(const FindCachedShape &shape, const ScheduleRequest &) {
  constexpr int Threads = 128;
  return {.includes = {"kernels/cuda/FindCached.h"},
          .phases = {{.call = "findCached<Shape>(args);",
                      .grid = {Extent{.divisor = Threads, .multiplier = shape.count}},
                      .threads = Threads}}};
}

static Schedule schedule(const CollectShape &shape, const ScheduleRequest &request) {
  JobList jobs;
  jobs.eachRow(ceilDiv(shape.epilogue.width, JobList::BlockColumns),
               "finishColumns<Shape::Epilogue, Collected<Shape>>(args, row, block);");
  return {.includes = {"kernels/cuda/Collect.h"},
          .phases = {jobs.phase("")},
          .scratchBytes = sizeof(float) * shape.ranks * request.rows * shape.width};
}

static Schedule schedule(const ExtendHeadShape &, const ScheduleRequest &) {
  constexpr int Blocks = 128, Threads = 512;
  return {.includes = {"kernels/cuda/ExtendHead.h"},
          .phases = {{.call = fmt::format("extendHead<Shape, {}, {}>(args);", Blocks, Threads),
                      .grid = {Extent{Blocks}, EachRow},
                      .threads = Threads}}};
}

/// A matvec has a launch fewer than a matmul, but each row costs it more. Few rows share an expert.
static int mostMatvecRows(const MatmulShape &shape, const Target &target) {
  if (!shape.chosen)
    return 4;
  int experts = 0;
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      experts = std::max(experts, term.experts);
  // Reading the shared ones again costs fast memory less than grouping them does.
  return target.hasFastMemory() ? std::clamp(experts / (2 * shape.chosen), 8, 16) : 8;
}

/// Such matrices are small, and the library would take a call for each.
static bool hasMatricesPerHead(const MatmulShape &shape) {
  return std::ranges::any_of(shape.parts, [](const MatmulPart &part) {
    return std::ranges::max(part.terms, {}, &MatmulTerm::heads).heads > 1;
  });
}

static Schedule schedule(const MatmulShape &shape, const ScheduleRequest &request) {
  if (request.prefill && !request.isShortPiece && !hasMatricesPerHead(shape))
    return schedulePrefillMatmul(shape, request);
  if (!request.prefill && request.rows <= mostMatvecRows(shape, request.target))
    if (std::optional<Schedule> matvec = scheduleMatvec(shape, request))
      return std::move(*matvec);
  return scheduleMatmul(shape, request);
}

} // namespace cuda

Schedule scheduleForCuda(const KernelShape &shape, const ScheduleRequest &request) {
  return std::visit([&](const auto &anchor) { return cuda::schedule(anchor, request); }, shape);
}

} // namespace mlxcel
