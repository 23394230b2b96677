#include "codegen/cpu/Schedules.h"

#include "kernels/common/CpuLayouts.h"
#include "runtime/support/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel::cpu {
namespace {

using namespace kernels::cpu;

/// For one row, at about what one core reads from memory.
int64_t readNanoseconds(const MatmulTerm &term) {
  return term.rows * int64_t(term.format.rowBytes(term.columns)) / 24;
}

constexpr int64_t ShareOfInput = 1024, OneThreadNanoseconds = 1500;
/// Where a GPU caches experts, about one choice in so many is left for the CPU.
constexpr int ChoicesPerMiss = 4;

/// How a row's input is cut, for threads to share or to skip.
struct InputRuns {
  int count = 1;
  bool areChoices = false;
};

InputRuns runsOf(const MatmulShape &shape) {
  const HookShape &input = shape.inputs.front();
  if (shape.inputs.size() > 1 || shape.topK || input.reductions)
    return {};
  const MatmulTerm &term = shape.parts.front().terms.front();
  if (shape.isPartial && term.routing == Routed::Summed && term.columns % 32 == 0 && !input.stores)
    return {shape.chosen, true};
  // Other cores wrote it, so one thread would wait long for a wide one.
  const bool isWide = input.width >= 8 * ShareOfInput && input.width % ShareOfInput == 0;
  return {isWide ? int(input.width / ShareOfInput) : 1};
}

/// Gives each input a field in the form that some term reads, else -1.
std::string placeInputs(const MatmulShape &shape, bool floats, RowRecord &record) {
  std::vector<std::string> offsets(shape.inputs.size(), "-1");
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      if (term.format.multipliesFloats() == floats && offsets[term.input] == "-1") {
        const int width = shape.inputs[term.input].width;
        offsets[term.input] =
            std::to_string(record.add(floats ? 4 * width : width / 32 * sizeof(InputChunk)));
      }
  return join(offsets, ", ");
}

std::string placeProducts(const MatmulShape &shape, RowRecord &record) {
  std::vector<std::string> parts;
  for (const MatmulPart &part : shape.parts) {
    std::vector<std::string> offsets;
    offsets.reserve(part.terms.size());
    for (const MatmulTerm &term : part.terms)
      offsets.push_back(std::to_string(
          term.routing == Routed::No ? -1 : record.add(4 * shape.chosen * term.rows)));
    parts.push_back("{" + join(offsets, ", ") + "}");
  }
  return join(parts, ", ");
}

} // namespace

Schedule schedule(const MatmulShape &shape, const ScheduleRequest &request) {
  const int batch = request.tile("batch", 1, MaxBatch);
  int64_t preparing = 0, routing = 0, projecting = 0;
  int widest = shape.topK ? shape.topK->input.width : 0, experts = 0;
  size_t terms = 0;
  for (const HookShape &input : shape.inputs) {
    preparing += nanosecondsOf(input);
    widest = std::max(widest, input.width);
  }
  for (const MatmulPart &part : shape.parts) {
    projecting += nanosecondsOf(part.epilogue);
    terms = std::max(terms, part.terms.size());
    for (const MatmulTerm &term : part.terms) {
      experts = std::max(experts, term.experts);
      if (term.routing == Routed::No)
        projecting += readNanoseconds(term);
      else
        routing += shape.chosen * readNanoseconds(term);
    }
  }

  if (shape.isPartial)
    routing /= ChoicesPerMiss;
  const InputRuns runs = runsOf(shape);
  preparing = runs.count > 1 && !runs.areChoices ? runs.count * OneThreadNanoseconds
                                                 : std::min(2 * preparing, OneThreadNanoseconds);

  RowRecord record;
  const std::string floats = placeInputs(shape, true, record);
  const std::string codes = placeInputs(shape, false, record);
  const std::string products = placeProducts(shape, record);
  Schedule schedule{
      .includes = {"kernels/cpu/Matmul.h"},
      .declarations =
          fmt::format("struct Tile {{\n"
                      "  static constexpr int Batch = {}, Prefetch = {}, RowBytes = {};\n"
                      "  static constexpr int Runs = {}, RunsAreChoices = {};\n"
                      "  static constexpr int Floats[] = {{{}}}, Codes[] = {{{}}};\n"
                      "  static constexpr int Products[][{}] = {{{}}};\n"
                      "}};\n"
                      "using Kernel = cpu::Matmul<Shape, Tile>;\n",
                      batch, request.tile("prefetch", 0, 1 << 20), record.bytes(), runs.count,
                      int(runs.areChoices), floats, codes, terms, products),
      .phases = {phase("prepare", "Kernel::prepare(args, worker);", preparing, 4 * widest)},
      .scratchBytes = uint64_t(request.rows) * record.bytes()};

  // Profiles charge the weights to the phase with no suffix.
  const bool mostlyRouted = routing > projecting;
  if (shape.chosen > 0) {
    const int64_t pairs = int64_t{request.rows} * shape.chosen;
    const int64_t batches = std::min(pairs, experts + pairs / batch);
    schedule.scratchBytes += CacheLine + batches * sizeof(ExpertBatch);
    schedule.phases.push_back(
        {.suffix = "group", .call = "Kernel::group(args, worker);", .sharedBytes = 4 * experts});
    schedule.phases.push_back(
        phase(mostlyRouted ? "" : "experts", "Kernel::route(args, worker);", routing));
  }
  schedule.phases.push_back(
      phase(mostlyRouted ? "finish" : "", "Kernel::project(args, worker);", projecting));
  return schedule;
}

} // namespace mlxcel::cpu
