// Schedules kernels/cuda/sample/.
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

namespace mlxcel::cuda {

using kernels::ceilDiv;

Schedule schedule(const SampleShape &shape, const ScheduleRequest &request) {
  constexpr int MaxGroups = 1024, MaxGroupSize = 1024, GroupsPerBlock = 8;
  if (shape.vocabulary > MaxGroups * MaxGroupSize)
    fail("a GPU samples from up to {} tokens, found {}", MaxGroups * MaxGroupSize,
         shape.vocabulary);
  const int groupSize = kernels::roundUp(ceilDiv(shape.vocabulary, MaxGroups), 32);
  const int blocks = ceilDiv(shape.vocabulary, groupSize * GroupsPerBlock);
  const int groups = blocks * GroupsPerBlock;
  const int64_t scratchBytes = int64_t(request.rows) * (24 * MaxGroups + 8 * groups * groupSize);
  constexpr int PickBytes = 23 * MaxGroups;

  return {.includes = {"kernels/cuda/sample/Pick.h"},
          .declarations = constantsStruct("Tile", {{"Rows", request.rows},
                                                   {"GroupSize", groupSize},
                                                   {"Groups", groups},
                                                   {"ScratchBytes", scratchBytes},
                                                   {"PickBytes", PickBytes}}),
          .phases = {{.suffix = "groups",
                      .call = "sample::Group<Shape, Tile>::summarise(args);",
                      .grid = {Extent{blocks}, Extent{request.rows}},
                      .threads = 32 * GroupsPerBlock,
                      .sharedBytes = 8 * groupSize * GroupsPerBlock},
                     {.call = "sample::Pick<Shape, Tile>::run(args);",
                      .grid = {Extent{request.rows}},
                      .threads = MaxGroups,
                      .sharedBytes = PickBytes}},
          .scratchBytes = uint64_t(scratchBytes)};
}

} // namespace mlxcel::cuda
