#include "codegen/RoundPrograms.h"

#include "codegen/EmitKernel.h"
#include "codegen/cpu/Schedules.h"
#include "ir/CacheFormats.h"
#include "kernels/common/Arguments.h"
#include "kernels/common/Slabs.h"
#include "runtime/plan/Drafting.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/core.h>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

using kernels::CacheBlock;
using kernels::ceilDiv;

constexpr int Threads = 256;
constexpr const char *Category = "drafting";

/// As in kernels/common/Settle.h.
struct Strand {
  int64_t offset = 0, runs = 1, stride = 0, lines = 1, bytes = 0;
};

/// Where a state keeps each position.
struct Places {
  const char *name;
  int period;
  int64_t blockBytes = 0; // 0 if a slot is one block.
  std::vector<Strand> strands;
};

/// The blocks of kernels/cuda/attention/Cache.h and kernels/cpu/CacheBlock.h.
Places placesOf(CacheType cache, const Target &target) {
  const int size = int(cache.getHeadSize()), bits = cacheBits(cache.getFormat());
  const int64_t codes = kernels::entryCodeBytes(size, bits), heads = cache.getHeads();
  const int64_t side = CacheBlock * kernels::entryBytes(size, bits), sides = cache.getSides();
  Places places{"cache", CacheBlock, heads * sides * side};
  if (target.isCuda() || sides == 1) {
    places.strands = {{0, heads * sides, side, 1, codes}};
  } else {
    const int64_t keyBytes = bits == 16 ? 2 : 1;
    places.strands = {{0, heads, 2 * side, 1, codes},
                      {side, heads, 2 * side, codes / keyBytes, keyBytes}};
  }
  if (bits < 16)
    places.strands.push_back(
        {CacheBlock * codes, heads * sides, side, kernels::cacheChunks(size), 2});
  return places;
}

/// The logs of kernels/cuda/recurrence/State.h and kernels/cpu/Recurrence.h.
Places placesOf(RecurrentType state, const Plan &plan) {
  const int keySize = int(state.getKeySize()), valueSize = int(state.getValueSize());
  Places places{"log", kernels::logRing(plan.contract.sequenceRows)};
  int64_t offset = 4 * kernels::recurrentFloats(state.getHeads(), keySize, valueSize);
  for (const int floats : plan.target.isCuda()
                              ? std::vector{keySize, valueSize, 1}
                              : std::vector{kernels::logEntryFloats(keySize, valueSize)}) {
    places.strands.push_back({.offset = offset, .bytes = 4 * state.getHeads() * floats});
    offset += places.period * places.strands.back().bytes;
  }
  return places;
}

Places placesOf(Type state, const Plan &plan) {
  return llvm::TypeSwitch<Type, Places>(state)
      .Case([&](CacheType cache) { return placesOf(cache, plan.target); })
      .Case([&](RecurrentType recurrent) { return placesOf(recurrent, plan); })
      .Case([&](HistoryType history) {
        return Places{"history",
                      kernels::historyRing(plan.contract.sequenceRows),
                      0,
                      {{.bytes = 4 * history.getWidth()}}};
      })
      .Case([](TokensType) { return Places{"tokens", CacheBlock, 0, {{.bytes = sizeof(int)}}}; });
}

/// For up to `states` operands of one layout.
Schedule scheduleSettle(const Places &places, const StateLayout &layout, int states,
                        const Target &target) {
  const auto blockBytes = places.blockBytes ? places.blockBytes : int64_t(layout.bytes);
  std::vector<std::string> strands;
  int64_t bytes = 0;
  for (const auto &[offset, runs, stride, lines, size] : places.strands) {
    strands.push_back(
        fmt::format("settle::Strand<{}, {}, {}, {}, {}>", offset, runs, stride, lines, size));
    bytes += runs * lines * size;
  }
  Schedule schedule{.includes = {"kernels/common/Settle.h"},
                    .declarations = fmt::format(
                        "struct State {{\n  static constexpr auto Kind = settle::{};\n"
                        "  static constexpr u32 Period = {}, Blocks = {};\n"
                        "  static constexpr u64 BlockBytes = {};\n}};\nusing Strands = List<{}>;\n",
                        layout.kind == StateLayout::Kind::Paged  ? "Paged"
                        : layout.kind == StateLayout::Kind::Flat ? "Flat"
                                                                 : "Ring",
                        places.period, layout.bytes / blockBytes, blockBytes, join(strands, ", "))};
  if (!target.isCuda()) {
    schedule.phases = {cpu::phase(
        "",
        fmt::format("const Range own = worker.items(args.rowCount * {0});\n"
                    "  for (int item = own.begin; item < own.end; ++item)\n"
                    "    settle::movePath<State, Strands>(args, item / {0}, item % {0}, 0, 1);",
                    states),
        states * bytes / 8)};
    schedule.includes.emplace_back("kernels/common/Worker.h");
    return schedule;
  }
  const int blocks = ceilDiv(int(bytes), 16 * Threads);
  schedule.includes.emplace_back("kernels/cuda/Primitives.h");
  schedule.phases = {
      {.call = fmt::format("waitForPredecessor();\n  settle::movePath<State, Strands>(args, "
                           "blockIdx.z, blockIdx.y, blockIdx.x * {} + threadIdx.x, {});",
                           Threads, blocks * Threads),
       .grid = {Extent{blocks}, Extent{states}, Extent{.divisor = 1}},
       .threads = Threads}};
  return schedule;
}

} // namespace

void addSettleProgram(EntryOp model, Plan &plan) {
  llvm::MapVector<Type, std::vector<Operand>> alike;
  for (StateOp state : model.getOps<StateOp>()) {
    const int buffer = plan.findBuffer(state.getName());
    if (buffer < 0 || isa<SamplerType>(state.getType()))
      continue;
    // Siblings would complete the same run, and a GPU's program cannot reach the CPU's state.
    if (isa<RunKeysType>(state.getType()) || plan.buffers[buffer].onHost)
      return;
    if (std::vector<Operand> &group = alike[state.getType()]; !llvm::is_contained(
            llvm::map_range(group, [](Operand each) { return each.buffer; }), buffer))
      group.push_back({buffer});
  }

  Program program{Entry::Kind::Settle, Mode::Move, kernels::MaxStepRows};
  for (const auto &[index, group] : llvm::enumerate(alike)) {
    const auto &[type, states] = group;
    const Places places = placesOf(type, plan);
    const int count = int(states.size());
    const int perLaunch = ceilDiv(count, ceilDiv(count, kernels::MaxOperands));
    const int kernel = emitHelperKernel(
        {.name = fmt::format("settle{}_{}", index, places.name),
         .kind = "settle",
         .category = Category},
        scheduleSettle(places, plan.buffers[states[0].buffer].state, perLaunch, plan.target), plan);
    for (int first = 0; first < count; first += perLaunch)
      program.launches.push_back(
          {kernel, {states.begin() + first, states.begin() + std::min(first + perLaunch, count)}});
  }
  plan.programs.push_back(std::move(program));
}

void addSteerProgram(Plan &plan) {
  using Role = Entry::Port::Role;
  const auto style = plan.properties.find(DraftStyleProperty);
  if (!plan.target.isCuda() || hasHostKernels(plan) || style == plan.properties.end() ||
      !plan.find(Entry::Kind::Draft, Mode::Decode))
    return;
  const Entry &draft = plan.entry(Entry::Kind::Draft);
  const bool isBlock = DraftStyle(style->second) == DraftStyle::Block;
  const int hidden = plan.findBuffer(HiddenBuffer), input = plan.findBuffer(DraftInputBuffer);
  const std::vector<Operand> operands = {{hidden},
                                         {input},
                                         {isBlock ? input : draft.port(Role::DraftOutput)},
                                         {draft.port(Role::DraftProposals)}};
  if (llvm::any_of(operands, [](Operand operand) { return operand.buffer < 0; }))
    return;

  const int kernel = emitHelperKernel(
      {.name = "steer", .kind = "steer", .category = Category},
      {.includes = {"kernels/cuda/Steer.h"},
       .declarations = constantsStruct(
           "Drafter", {{"Width", plan.buffers[hidden].rowBytes / sizeof(float)},
                       {"HasCache", DraftStyle(style->second) != DraftStyle::Borrowed},
                       {"IsBlock", isBlock},
                       {"MaskToken", isBlock ? plan.properties[DraftMaskProperty] : 0}}),
       .phases = {{.call = "Steer<Drafter>::run(args);",
                   .grid = {Extent{.divisor = 1}},
                   .threads = 1024}}},
      plan);
  plan.programs.push_back(
      {Entry::Kind::Steer, Mode::Move, kernels::MaxStepRows, {{kernel, operands}}});
}

} // namespace mlxcel
