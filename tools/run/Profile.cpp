#include "runtime/bundle/CompileJob.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/Engine.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"
#include "tools/cli/Output.h"
#include "tools/run/BenchWorkload.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/ProfileReport.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

constexpr int DefaultNewTokens = 32;

/// The compiler builds the IR again with the tiles that ran, and writes the figures into it.
void dumpAnnotatedIr(Model &model, const TokenProfile &profile, const Path &folder) {
  CompileJob job{.options = model.compileOptions(),
                 .dumpFolder = std::filesystem::absolute(folder),
                 .figures = profile.figuresByKernel()};
  job.options.target = profile.plan.target;
  for (const Checkpoint *checkpoint : model.checkpoints())
    job.checkpoints.push_back(checkpoint->path());
  for (const Kernel &kernel : profile.plan.kernels)
    job.tiles[kernel.key] = kernel.tiles;
  runJob(job, TemporaryFolder().path());
  note("wrote {}, and each kernel's source beside it", (folder / "final.mlir").string());
}

void profile(Settings &settings) {
  const Workload workload(settings, DefaultNewTokens);
  const LocatedModel located = locateModel(settings);
  LoadOptions options = workload.fit(loadOptions(settings));
  options.trunkOnly = settings.isOn("trunk_only");
  Model model(located, options);
  const Plan &plan = model.engine().plan();
  if (options.trunkOnly)
    note("--trunk-only {}",
         hasHostKernels(plan) ? "skips the experts on the CPU, so the model's output is meaningless"
                              : "changes nothing, since no experts are kept on the CPU");
  const Program &program = *plan.find(MainEntry, Mode::Decode, workload.batch);

  runWorkload(model, workload); // Pages, caches and clocks are cold at first.
  const double unprofiled =
      runWorkload(model, workload).decodeSeconds * workload.batch / workload.decodedTokens();
  const auto runs =
      model.engine().executor().profile(program, [&] { runWorkload(model, workload); });
  const TokenProfile profile{.plan = plan,
                             .stages = timeStages(plan, program, workload.depth(), runs),
                             .unprofiledMicroseconds = 1e6 * unprofiled,
                             .bandwidth = model.device().measureReadBytesPerSecond()};

  if (settings.isOn("json"))
    printJson(profile.asJson());
  else
    printText(profile.asText());
  if (settings.has("trace"))
    publishFile(std::filesystem::absolute(settings.path("trace")),
                profile.trace(program, runs[runs.size() / 2]));
  if (settings.has("dump_ir"))
    dumpAnnotatedIr(model, profile, settings.path("dump_ir"));
}

} // namespace

Command profileCommand() {
  return {"profile",
          "Time each kernel of a decoded token",
          {"mlxcel-run profile -m model.gguf",
           "mlxcel-run profile -m model.gguf --trace token.json --dump-ir dump"},
          join({optionsOf(OptionGroup::Model), workloadFlags(DefaultNewTokens),
                optionsOf(OptionGroup::Profile)}),
          profile};
}

} // namespace mlxcel
