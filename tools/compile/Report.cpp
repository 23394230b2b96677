#include "tools/compile/Report.h"

#include "kernels/common/State.h"
#include "runtime/plan/Floor.h"
#include "runtime/plan/Names.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Log.h"
#include "tools/cli/Table.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

struct Bytes {
  uint64_t device = 0, host = 0;

  void add(const Plan &plan, bool onHost, uint64_t bytes) {
    (onHost || !plan.target.isCuda() ? host : device) += bytes;
  }
};

struct Summary {
  std::vector<Stage> stages;
  int launches = 0;
  Bytes token, memory;
  int collectives = 0;
  uint64_t sentBytes = 0; // To each other rank, for a token.
};

Bytes memoryOf(const Plan &plan, int context) {
  Bytes memory;
  for (const Buffer &buffer : plan.buffers)
    memory.add(plan, buffer.onHost,
               buffer.totalBytes({.context = context, .pages = kernels::blocksOf(context)}));
  memory.add(plan, false, plan.scratchBytes);
  return memory;
}

Summary summarize(const Plan &plan, int context) {
  Summary summary{.stages = stagesOf(plan, decodeProgram(plan))};
  for (const Stage &stage : summary.stages) {
    summary.launches += plan.kernels[stage.kernel].onHost ? 0 : stage.count;
    summary.token.add(plan, plan.kernels[stage.kernel].onHost, stage.count * stage.bytes);
  }
  summary.memory = memoryOf(plan, context);
  for (const Launch &launch : decodeProgram(plan).launches)
    if (const auto *collect = std::get_if<Launch::Collect>(&launch.action)) {
      ++summary.collectives;
      summary.sentBytes += collect->width * sizeof(float);
    }
  return summary;
}

/// Null for what runs on the CPU or in a library.
const Function *gpuFunction(const Plan &plan, const Stage &stage) {
  const Phase &phase = plan.kernels[stage.kernel].phases[stage.phase];
  if (!plan.target.isCuda() || phase.gemm)
    return nullptr;
  const Function &function = plan.functions[phase.function];
  return plan.modules[function.module].onHost ? nullptr : &function;
}

/// Registers and spills are the assembler's figures, so a plan that was only checked has none.
bool isAssembled(const Function &function) { return function.registers > 0; }

std::array<int64_t, 3> gridOf(const Function &function) {
  return {function.grid[0].at(1), function.grid[1].at(1), function.grid[2].at(1)};
}

/// The program that takes a step of so many rows, and the worst of its functions on a GPU.
struct StepSummary {
  const Program &program;
  int rows;
  int launches = 0, registers = 0, spillBytes = 0, weightReads = 1;

  const char *mode() const { return program.mode == Mode::Decode ? "decode" : "prefill"; }
};

StepSummary summarize(const Plan &plan, const Program &program, int rows) {
  StepSummary step{program, rows};
  for (const Stage &stage : stagesOf(plan, program)) {
    const Kernel &kernel = plan.kernels[stage.kernel];
    step.launches += kernel.onHost ? 0 : stage.count;
    step.weightReads = std::max(step.weightReads, kernel.weightReads);
    if (const Function *function = gpuFunction(plan, stage)) {
      step.registers = std::max(step.registers, function->registers);
      step.spillBytes = std::max(step.spillBytes, function->spillBytes);
    }
  }
  return step;
}

/// Of 1, 2, 4 rows and so on: decode steps, and beyond the widest of those, pieces of a prompt.
std::vector<StepSummary> stepsOf(const Plan &plan) {
  std::vector<StepSummary> steps;
  for (int rows = 1;; rows *= 2) {
    const Program *decode = plan.find(Entry::Kind::Generate, Mode::Decode, rows);
    const Program *program =
        decode ? decode : plan.find(Entry::Kind::Generate, Mode::Prefill, rows);
    if (!program)
      return steps;
    steps.push_back(summarize(plan, *program, rows));
  }
}

Json asJson(const Plan &plan, const StepSummary &step) {
  Json json = {{"mode", step.mode()},
               {"launches", step.launches},
               {"weight_bytes", weightBytesOf(plan, step.program, step.rows)},
               {"weight_reads", step.weightReads}};
  if (step.registers > 0)
    json.update({{"registers", step.registers}, {"spill_bytes", step.spillBytes}});
  return json;
}

Json stepsAsJson(const Plan &plan) {
  Json steps = Json::object();
  for (const StepSummary &step : stepsOf(plan))
    steps[std::to_string(step.rows)] = asJson(plan, step);
  return steps;
}

std::string stepsAsText(const Plan &plan) {
  Table table({"step", "rows", "launches", "weights", "reads of each", "registers", "spills"}, 1);
  for (const StepSummary &step : stepsOf(plan)) {
    const auto figure = [&](int value) { return step.registers > 0 ? std::to_string(value) : "-"; };
    table.add({step.mode(), std::to_string(step.rows), std::to_string(step.launches),
               humanBytes(weightBytesOf(plan, step.program, step.rows)),
               std::to_string(step.weightReads), figure(step.registers), figure(step.spillBytes)});
  }
  return plan.target.isCuda() ? table.text() : "";
}

} // namespace

Json drafterAsJson(const Plan &plan) {
  Json passes = Json::object();
  for (const Entry::Kind entry : {Entry::Kind::Draft, Entry::Kind::CutDraft})
    if (const Program *program = plan.find(entry, Mode::Decode))
      passes[entryName(entry)] = asJson(plan, summarize(plan, *program, 1));
  return passes;
}

Json reportAsJson(const Plan &plan, int context) {
  const Summary summary = summarize(plan, context);
  Json kernels = Json::array();
  for (const Stage &stage : summary.stages) {
    const Kernel &kernel = plan.kernels[stage.kernel];
    Json row = {{"name", stage.name},
                {"kind", kernel.kind},
                {"count", stage.count},
                {"bytes", stage.bytes}};
    if (const Function *function = gpuFunction(plan, stage)) {
      if (isAssembled(*function))
        row.update({{"registers", function->registers}, {"spill_bytes", function->spillBytes}});
      row.update({{"shared_bytes", function->sharedBytes + function->staticSharedBytes},
                  {"grid", gridOf(*function)},
                  {"block", {function->threads, 1, 1}}});
    }
    if (kernel.onHost)
      row["on_host"] = true;
    kernels.push_back(std::move(row));
  }
  return {{"context", context},
          {"device_bytes", summary.memory.device},
          {"host_bytes", summary.memory.host},
          {"decode",
           {{"launches", summary.launches},
            {"bytes", summary.token.device + summary.token.host},
            {"device_bytes", summary.token.device},
            {"host_bytes", summary.token.host},
            {"kernels", std::move(kernels)}}},
          {"steps", stepsAsJson(plan)}};
}

std::string reportAsText(const Plan &plan, std::string_view targetName, int context) {
  std::vector<std::string> headings = {"kernel", "kind", "count", "bytes"};
  if (plan.target.isCuda())
    headings.insert(headings.end(), {"registers", "spills", "shared", "grid", "block"});
  Table table(headings, 2);
  const Summary summary = summarize(plan, context);
  for (const Stage &stage : summary.stages) {
    const Kernel &kernel = plan.kernels[stage.kernel];
    std::vector<std::string> row = {stage.name, kernel.kind + (kernel.onHost ? " (CPU)" : ""),
                                    std::to_string(stage.count), humanBytes(stage.bytes)};
    if (const Function *function = gpuFunction(plan, stage)) {
      const auto [x, y, z] = gridOf(*function);
      const auto figure = [&](int value) {
        return isAssembled(*function) ? std::to_string(value) : "-";
      };
      row.insert(row.end(), {figure(function->registers), figure(function->spillBytes),
                             std::to_string(function->sharedBytes + function->staticSharedBytes),
                             fmt::format("{}x{}x{}", x, y, z), std::to_string(function->threads)});
    }
    table.add(std::move(row));
  }

  const auto sides = [](const Bytes &bytes) {
    if (bytes.device && bytes.host)
      return fmt::format("{} on the GPU and {} on the host", humanBytes(bytes.device),
                         humanBytes(bytes.host));
    return humanBytes(bytes.device + bytes.host);
  };
  return fmt::format("{}: {} launches and {} a token\n{}{}memory at a context of {}: {}\n\n",
                     targetName, summary.launches, sides(summary.token), table.text(),
                     stepsAsText(plan), context, sides(summary.memory)) +
         (plan.ranks() > 1 ? rankAsText(plan, context) : "");
}

Json rankAsJson(const Plan &plan, int context) {
  const Summary summary = summarize(plan, context);
  return {{"device_bytes", summary.memory.device},
          {"token_bytes", summary.token.device},
          {"collectives", summary.collectives},
          {"sent_bytes", summary.sentBytes}};
}

std::string rankAsText(const Plan &plan, int context) {
  const Summary summary = summarize(plan, context);
  return fmt::format("rank {} of {} holds {}; a token reads {}, and sends {} in {} collectives\n",
                     plan.properties.at(RankProperty), plan.ranks(),
                     humanBytes(summary.memory.device), humanBytes(summary.token.device),
                     humanBytes(summary.sentBytes), summary.collectives);
}

Json towerAsJson(const Plan &plan) {
  const Bytes memory = memoryOf(plan, plan.target.prefillRows);
  return {{"patches", plan.target.prefillRows},
          {"device_bytes", memory.device},
          {"host_bytes", memory.host}};
}

std::string towerAsText(const Plan &plan) {
  const Bytes memory = memoryOf(plan, plan.target.prefillRows);
  return fmt::format("the vision tower's memory for {} patches: {}\n", plan.target.prefillRows,
                     humanBytes(memory.device + memory.host));
}

Json reportAsJson(const Tuning &tuning) {
  Json kernels = Json::array();
  for (const TunedKernel &kernel : tuning.kernels) {
    Json candidates = Json::array();
    for (const auto &[index, change] : kernel.change)
      candidates.push_back({{"tiles", kernel.candidates[index]},
                            {"change_microseconds", change},
                            {"default", index == 0},
                            {"winner", index == kernel.winner}});
    kernels.push_back({{"name", kernel.name},
                       {"count", kernel.count},
                       {"bytes", kernel.bytes},
                       {"candidates", std::move(candidates)}});
  }
  return {{"default_microseconds", tuning.defaultMicroseconds},
          {"tuned_microseconds", tuning.tunedMicroseconds},
          {"kernels", std::move(kernels)}};
}

std::string reportAsText(const Tuning &tuning) {
  if (tuning.kernels.empty())
    return "no kernel has other tiles to try\n\n";
  Table table({"kernel", "tiles", "", "count", "bytes", "us a token"}, 3);
  for (const TunedKernel &kernel : tuning.kernels) {
    for (const auto &[index, change] : kernel.change) {
      std::string tiles;
      for (const auto &[name, value] : kernel.candidates[index])
        tiles += fmt::format("{}={} ", name, value);
      const char *mark = index == kernel.winner ? "winner" : index == 0 ? "default" : "";
      table.add({kernel.name, tiles, mark, std::to_string(kernel.count), humanBytes(kernel.bytes),
                 fmt::format("{:+.1f}", change)});
    }
  }
  return fmt::format("{}a token takes {:.1f} us by default and {:.1f} us with the winners{}\n\n",
                     table.text(), tuning.defaultMicroseconds, tuning.tunedMicroseconds,
                     tuning.winnersAreFaster() ? "" : ", so the defaults stay");
}

} // namespace mlxcel
