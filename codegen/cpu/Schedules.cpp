#include "codegen/cpu/Schedules.h"

#include "kernels/common/CpuLayouts.h"
#include "kernels/common/RunCandidates.h"
#include "runtime/plan/HostLayout.h"
#include "runtime/support/Error.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel {
namespace cpu {

using namespace kernels::cpu;

ScheduledPhase phase(std::string suffix, std::string call, int64_t nanoseconds,
                     int64_t threadBytes) {
  constexpr int64_t ShareNanoseconds = 1500;
  return {.suffix = std::move(suffix),
          .call = std::move(call),
          .grid = {Extent{.divisor = ShareNanoseconds,
                          .multiplier = std::max<int64_t>(nanoseconds, 1)}},
          .sharedBytes = int(threadBytes)};
}

int64_t nanosecondsOf(const HookShape &hook) {
  return int64_t{hook.width} * (hook.reductions + 1) * (hook.reads + 2) / 32;
}

int64_t RowRecord::add(int64_t bytes) {
  const int64_t offset = lines * CacheLine;
  lines += (bytes + CacheLine - 1) / CacheLine + 2;
  return offset;
}

int64_t RowRecord::bytes() const { return (lines | 1) * CacheLine; }

static Schedule schedule(const MapShape &shape, const ScheduleRequest &) {
  return {.includes = {"kernels/cpu/Map.h"},
          .phases = {phase("", "cpu::map<Shape>(args, worker);", nanosecondsOf(shape.body))}};
}

static Schedule schedule(const GatherShape &shape, const ScheduleRequest &) {
  return {
      .includes = {"kernels/cpu/Map.h"},
      .phases = {phase("", "cpu::gather<Shape>(args, worker);", 1000, 4 * shape.epilogue.width)}};
}

static Schedule schedule(const HashGatherShape &shape, const ScheduleRequest &) {
  // A row that is not in memory takes far longer, and then more threads are worth their cost.
  return {.includes = {"kernels/cpu/HashGather.h"},
          .phases = {phase("", "cpu::hashGather<Shape>(args, worker);", 1500 * shape.heads,
                           4 * padded(shape.epilogue.width / shape.heads))}};
}

static Schedule schedule(const TopKShape &shape, const ScheduleRequest &) {
  // Each of the chosen takes a pass over the row.
  const int64_t nanoseconds = std::max<int64_t>(500, int64_t{shape.count} * shape.input.width / 16);
  return {
      .includes = {"kernels/cpu/TopK.h"},
      .phases = {phase("", "cpu::topK<Shape>(args, worker);", nanoseconds, 4 * shape.input.width)}};
}

static Schedule schedule(const TopRunsShape &shape, const ScheduleRequest &request) {
  RowRecord record;
  record.add(4 * shape.query.width);
  return {
      .includes = {"kernels/cpu/TopRuns.h"},
      .declarations = constantsStruct("Tile", {{"RowBytes", record.bytes()}}) +
                      "using Kernel = cpu::TopRuns<Shape, Tile>;\n",
      .phases = {phase("prepare", "Kernel::prepare(args, worker);",
                       nanosecondsOf(shape.query) + nanosecondsOf(shape.key)),
                 phase("", "Kernel::choose(args, worker);", 1500, sizeof(kernels::RunCandidates))},
      .scratchBytes = uint64_t(request.rows) * record.bytes()};
}

static Schedule schedule(const AttentionShape &shape, const ScheduleRequest &request) {
  const int splits = request.tile("splits", 1, 64);
  RowRecord record;
  record.add(4 * shape.heads * padded(shape.headSize));
  const int64_t sumsBytes = shape.heads * (sizeof(AttentionSums) + 4 * padded(shape.headSize));

  Schedule schedule{
      .includes = {"kernels/cpu/Attention.h"},
      .declarations = constantsStruct("Tile", {{"RowBytes", record.bytes()}, {"Splits", splits}}) +
                      "using Kernel = cpu::Attention<Shape, Tile>;\n",
      .phases = {phase(shape.query ? "prepare" : "", "Kernel::prepare(args, worker);",
                       nanosecondsOf(shape.query.value_or(HookShape())) +
                           4 * nanosecondsOf(shape.key.value_or(HookShape())))},
      .scratchBytes =
          uint64_t(request.rows) * (record.bytes() + sumsBytes * (request.prefill ? 1 : splits))};
  if (shape.query) {
    // For a block of runs or of ancestors, which a head's last vector may overrun.
    const int64_t gatheredBytes =
        kernels::cacheBlockBytes(1, shape.headSize, shape.cacheBits, shape.sides) + CacheLine;
    // The context is not known here, so this is the cost at some thousands of positions.
    schedule.phases.push_back(phase("", "Kernel::attend(args, worker);",
                                    64 * shape.heads * shape.headSize, gatheredBytes));
    schedule.phases.push_back(
        phase("combine", "Kernel::combine(args, worker);", nanosecondsOf(*shape.epilogue)));
  }
  return schedule;
}

static Schedule schedule(const RecurrenceShape &shape, const ScheduleRequest &request) {
  RowRecord record;
  const int64_t query = record.add(4 * shape.query.width), key = record.add(4 * shape.key.width),
                value = record.add(4 * shape.value.width), decay = record.add(4 * shape.heads),
                rate = record.add(4 * shape.heads);
  const int64_t strips = (shape.valueSize + MaxStrip - 1) / MaxStrip;
  return {.includes = {"kernels/cpu/Recurrence.h"},
          .declarations = constantsStruct("Tile", {{"RowBytes", record.bytes()},
                                                   {"Query", query},
                                                   {"Key", key},
                                                   {"Value", value},
                                                   {"Decay", decay},
                                                   {"Rate", rate}}) +
                          "using Kernel = cpu::Recurrence<Shape, Tile>;\n",
          .phases = {phase("prepare", "Kernel::prepare(args, worker);",
                           nanosecondsOf(shape.query) + nanosecondsOf(shape.key) +
                               nanosecondsOf(shape.value)),
                     phase("", "Kernel::scan(args, worker);",
                           int64_t{shape.heads} * shape.keySize * shape.valueSize / 8,
                           4 * MaxStrip * (shape.keySize + request.rows * strips))},
          .scratchBytes = uint64_t(request.rows) * record.bytes()};
}

static Schedule schedule(const ExtendHeadShape &shape, const ScheduleRequest &) {
  constexpr int Shares = 16;
  return {.includes = {"kernels/cpu/ExtendHead.h"},
          .phases = {phase("", fmt::format("cpu::extendHead<Shape, {}>(args, worker);", Shares),
                           1500 * Shares, 4 * padded(shape.columns))}};
}

static Schedule schedule(const FindCachedShape &, const ScheduleRequest &) {
  fail("only a GPU has a cache of experts");
}

static Schedule schedule(const CollectShape &, const ScheduleRequest &) {
  fail("only GPUs run a model together");
}

static Schedule schedule(const SampleShape &shape, const ScheduleRequest &) {
  return {.includes = {"kernels/cpu/Sample.h"},
          .declarations = "using Kernel = cpu::Sample<Shape>;\n",
          .phases = {phase("", "Kernel::pick(args, worker);", std::min(shape.vocabulary / 8, 1500),
                           8 * padded(shape.vocabulary)),
                     {.suffix = "advance", .call = "Kernel::advance(args);"}}};
}

} // namespace cpu

Schedule scheduleForCpu(const KernelShape &shape, const ScheduleRequest &request) {
  return std::visit([&](const auto &anchor) { return cpu::schedule(anchor, request); }, shape);
}

uint64_t cpuWeightBytes(const TensorSlice &slice, bool multiplied, const Target &target) {
  return hostWeightBytes(slice, multiplied, target);
}

} // namespace mlxcel
