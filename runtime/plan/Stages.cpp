#include "runtime/plan/Stages.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

uint64_t bytesAt(const Kernel &kernel, int64_t position) {
  return kernel.bytes + kernel.bytesPerPosition * positionsBehind(kernel, position);
}

std::string phaseName(const Plan &plan, const Kernel &kernel, const Phase &phase) {
  return phase.gemm ? kernel.name + "_gemm" : plan.functions[phase.function].name;
}

} // namespace

int64_t positionsBehind(const Kernel &kernel, int64_t position) {
  return kernel.window ? std::min(position, kernel.window - 1) : position;
}

std::vector<Stage> stagesOf(const Plan &plan, const Program &program, int64_t position) {
  std::vector<int> counts(plan.kernels.size());
  for (const Launch &launch : program.launches)
    ++counts[launch.kernel];

  std::vector<Stage> stages;
  for (const Launch &launch : program.launches) {
    const Kernel &kernel = plan.kernels[launch.kernel];
    const int count = std::exchange(counts[launch.kernel], 0);
    for (size_t index = 0; count && index < kernel.phases.size(); ++index) {
      const Phase &phase = kernel.phases[index];
      const bool isMain = int(index) == kernel.mainPhase;
      stages.push_back(
          {.name = isMain && !phase.gemm ? kernel.name : phaseName(plan, kernel, phase),
           .kernel = launch.kernel,
           .phase = int(index),
           .count = count,
           .bytes = isMain ? bytesAt(kernel, position) : 0});
    }
  }
  return stages;
}

uint64_t tokenBytes(const Plan &plan, const Program &program, int64_t position) {
  uint64_t bytes = 0;
  for (const Launch &launch : program.launches)
    bytes += bytesAt(plan.kernels[launch.kernel], position);
  return bytes;
}

std::optional<int> moduleOf(const Plan &plan, const Kernel &kernel) {
  const auto own =
      std::ranges::find_if(kernel.phases, [](const Phase &phase) { return !phase.gemm; });
  if (own == kernel.phases.end())
    return {};
  return plan.functions[own->function].module;
}

std::string scopeOf(const Plan &plan, const Program &program, const Launch &launch) {
  const Program *decode = plan.find(program.entry, Mode::Decode);
  if (!decode || !(launch.is<Launch::Run>() || launch.is<Launch::Collect>()) ||
      plan.kernels[launch.kernel].onHost)
    return "";
  const auto twin = std::ranges::find_if(decode->launches, [&](const Launch &other) {
    return other.number == launch.number && !other.scope.empty();
  });
  return twin == decode->launches.end() ? "" : twin->scope;
}

const Program &decodeProgram(const Plan &plan, int rows) {
  const Program *program = plan.find(Entry::Kind::Generate, Mode::Decode, rows);
  if (!program)
    fail("the plan has no program that decodes {} rows", rows);
  return *program;
}

} // namespace mlxcel
