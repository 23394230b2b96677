#include "runtime/engine/Engine.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/ProfileChanges.h"
#include "tools/run/ProfileReport.h"
#include "tools/run/WorkloadFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

constexpr int DefaultNewTokens = 32;

void print(const TokenProfile &profile, const std::optional<KernelTimes> &earlier, bool asJson) {
  Json json = profileAsJson(profile);
  const KernelTimes times = KernelTimes::of(json);
  if (!asJson)
    return printText(profileAsText(profile) +
                     (earlier ? '\n' + changesAsText(*earlier, times) : ""));
  if (earlier)
    json["changes"] = changesAsJson(*earlier, times);
  printJson(json);
}

void profile(Settings &settings) {
  const Workload workload = readWorkload(settings, DefaultNewTokens);
  const std::optional<KernelTimes> earlier =
      settings.has("against") ? std::optional(KernelTimes::read(settings.path("against")))
                              : std::nullopt;
  const LocatedModel located = locateModel(settings);
  engine::LoadOptions options = workload.fit(loadOptions(settings));
  options.trunkOnly = settings.isOn("trunk_only");
  engine::Model model(located, options);
  if (options.trunkOnly)
    note("--trunk-only {}", hasHostKernels(model.engine().plan())
                                ? "skips the CPU's kernels, so the model's output is meaningless"
                                : "changes nothing, since no kernel is placed on the CPU");

  const TokenProfile profile = profileToken(model, workload);
  print(profile, earlier, settings.isOn("json"));
  if (settings.has("trace"))
    publishFile(std::filesystem::absolute(settings.path("trace")), profileAsTrace(profile));
  if (settings.has("dump_ir")) {
    const Path folder = settings.path("dump_ir");
    dumpAnnotatedIr(model, located.bundle, figuresByKernel(profile), folder);
    note("wrote the IR and each kernel's source to {}", folder.string());
  }
}

} // namespace

Command profileCommand() {
  return {"profile",
          "Time each kernel of a decoded token",
          {"mlxcel-run profile -m model.gguf",
           "mlxcel-run profile -m model.gguf --trace token.json --dump-ir dump",
           "mlxcel-run profile -m edited.mlxcel --against before.json"},
          join({optionsOf(OptionGroup::Model), workloadFlags(DefaultNewTokens),
                optionsOf(OptionGroup::Profile)}),
          profile};
}

} // namespace mlxcel
