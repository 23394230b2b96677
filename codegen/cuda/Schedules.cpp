// Picks the schedule of a kernel, and holds those of the small skeletons.
#include "codegen/cuda/Schedules.h"

#include "kernels/common/Slabs.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel {
namespace cuda {

using kernels::ceilDiv;
using kernels::roundUp;

constexpr Extent EachRow{.divisor = 1};

Schedule schedule(const MapShape &shape, const ScheduleRequest &) {
  const HookShape &body = shape.body;
  const int threads = body.reductions ? std::min(roundUp(ceilDiv(body.span, 4), 32), 512) : 256;
  const int blocks = ceilDiv(body.width, body.reductions ? body.span : threads);
  return {.includes = {"kernels/cuda/Map.h"},
          .phases = {{.call = fmt::format("map<Shape, {}>(args);", threads),
                      .grid = {Extent{blocks}, EachRow},
                      .threads = threads}}};
}

Schedule schedule(const GatherShape &shape, const ScheduleRequest &) {
  constexpr int Threads = 128;
  return {.includes = {"kernels/cuda/Map.h"},
          .phases = {{.call = fmt::format("gather<Shape, {}>(args);", Threads),
                      .grid = {Extent{ceilDiv(shape.epilogue.width, 4 * Threads)}, EachRow},
                      .threads = Threads}}};
}

Schedule schedule(const TopKShape &, const ScheduleRequest &) {
  return {.includes = {"kernels/cuda/TopK.h"},
          .phases = {{.call = "topK<Shape>(args);", .grid = {EachRow}, .threads = 32}}};
}

static Schedule schedule(const MatmulShape &shape, const ScheduleRequest &request) {
  return request.prefill ? schedulePrefillMatmul(shape, request) : scheduleMatvec(shape, request);
}

} // namespace cuda

Schedule scheduleForCuda(const KernelShape &shape, const ScheduleRequest &request) {
  return std::visit([&](const auto &anchor) { return cuda::schedule(anchor, request); }, shape);
}

} // namespace mlxcel
