#include "driver/ProgramListing.h"

#include "runtime/plan/Names.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <set>

namespace mlxcel {
namespace {

std::string describePhase(const Plan &plan, const Phase &phase, int rows) {
  if (const std::optional<Gemm> &gemm = phase.gemm)
    return fmt::format("cuBLASLt: {} x {} {}, into {}", gemm->rows, gemm->columns,
                       gemm->weightOperand < 0 ? "expanded weights" : "weights as they are",
                       gemm->resultOperand < 0 ? "the scratch" : "the result");
  const Function &function = plan.functions[phase.function];
  const auto [x, y, z] = function.grid;
  if (!plan.target.isCuda() || plan.modules[function.module].onHost)
    return fmt::format("{}: {} shares on the CPU", function.name, x.at(rows));
  return fmt::format("{}: {}x{}x{} blocks of {} threads, with {} dynamic shared bytes",
                     function.name, x.at(rows), y.at(rows), z.at(rows), function.threads,
                     function.sharedBytes);
}

std::string describeLaunch(const Plan &plan, const Program &program, const Launch &launch) {
  const Kernel &kernel = plan.kernels[launch.kernel];
  if (const auto *fetch = std::get_if<Launch::Fetch>(&launch.action)) {
    const Buffer &weight = plan.buffers[launch.operands.front().buffer];
    return fmt::format("fetch   {}: {} experts of {} to the GPU, {}", kernel.name, fetch->experts,
                       printable(weight.slice.tensor),
                       humanBytes(weight.bytes / weight.slice.experts * fetch->experts));
  }
  if (!launch.is<Launch::Run>()) {
    uint64_t rowBytes = 0;
    for (const Operand &operand : launch.operands)
      rowBytes += operand.rowBytes;
    const bool sends = launch.is<Launch::Send>();
    return fmt::format("{:7} {}: {} {} the CPU", sends ? "send" : "receive", kernel.name,
                       humanBytes(rowBytes * program.rows), sends ? "to" : "from");
  }
  if (kernel.onHost)
    return fmt::format("run     {} on the CPU", kernel.name);
  const std::string scope = scopeOf(plan, program, launch);
  return fmt::format("run     {}{}{}", kernel.name, scope.empty() ? "" : " in ", printable(scope));
}

} // namespace

std::string nameOf(const Program &program) {
  constexpr const char *Modes[] = {"decode", "prefill", "score", "move"};
  return fmt::format("{}.{}{}", entryName(program.entry), Modes[int(program.mode)], program.rows);
}

std::string listProgram(const Plan &plan, const Program &program) {
  std::string phases, launches;
  std::set<int> listed;
  for (const Launch &launch : program.launches) {
    launches += describeLaunch(plan, program, launch) + '\n';
    if (!listed.insert(launch.kernel).second)
      continue;
    const Kernel &kernel = plan.kernels[launch.kernel];
    const std::optional<int> module = moduleOf(plan, kernel);
    phases += kernel.name + (module ? ", from kernels/" + plan.modules[*module].name : "") + "\n";
    for (const Phase &phase : kernel.phases)
      phases += fmt::format("  {}\n", describePhase(plan, phase, program.rows));
  }
  return fmt::format("// Each kernel's phases, for {} row{}. Nothing reads this file.\n{}\n"
                     "// The launches, in order.\n{}",
                     program.rows, program.rows == 1 ? "" : "s", phases, launches);
}

} // namespace mlxcel
