#include "runtime/bundle/CompileJob.h"
#include "runtime/engine/Engine.h"
#include "runtime/measure/Recompile.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Text.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/ProfileChanges.h"
#include "tools/run/ProfilePage.h"
#include "tools/run/ProfileReport.h"
#include "tools/run/RankFlags.h"
#include "tools/run/WorkloadFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

constexpr int DefaultNewTokens = 32;
constexpr int DefaultPromptRuns = 5;

std::optional<KernelTimes> readEarlier(const Settings &settings) {
  if (!settings.has("against"))
    return {};
  KernelTimes earlier = KernelTimes::read(settings.path("against"));
  if (const bool isPrompt = earlier.whole.name == "prompt"; isPrompt != settings.isOn("prefill"))
    fail("{} is the profile of a {}, so compare it {} --prefill", settings.path("against").string(),
         earlier.whole.name, isPrompt ? "with" : "without");
  return earlier;
}

/// Times differ for many reasons besides an edit, so the others are pointed out.
void warnOfDifferences(const KernelTimes &before, const KernelTimes &now) {
  for (const auto &[key, value] : before.conditions)
    if (value != now.conditions.at(key))
      note("warning: the earlier profile's {} was {}, and this one's is {}", key, printable(value),
           now.conditions.at(key));
  if (before.whole.noise == 0 || now.whole.noise == 0)
    note("warning: a profile of one run, or of 0.1.0, has no noise to judge changes by");
}

bool holds(const Path &fileOrFolder, const Path &file) {
  const Path outer = std::filesystem::weakly_canonical(std::filesystem::absolute(fileOrFolder));
  return std::ranges::mismatch(outer, file).in1 == outer.end();
}

/// Where a report goes, with links followed. It is checked before the profile is taken, and may
/// replace nothing that the run reads.
std::optional<Path> reportPath(const Settings &settings, const char *key,
                               const LocatedModel &located) {
  if (!settings.has(key))
    return {};
  Path path = std::filesystem::weakly_canonical(std::filesystem::absolute(settings.path(key)));
  const bool exists = std::filesystem::exists(path);
  if (exists && !std::filesystem::is_regular_file(path))
    fail("--{}: {} is not an ordinary file", key, path.string());
  for (const Path &input : {located.checkpoint, located.bundle, settings.path("model"),
                            settings.has("against") ? settings.path("against") : Path()})
    if (exists && !input.empty() && holds(input, path))
      fail("--{} would replace {}, which this run reads", key, settings.path(key).string());
  const OutputFile writable(path);
  if (!exists)
    std::filesystem::remove(path);
  return path;
}

Profile measure(engine::Model &model, const Workload &workload, const Settings &settings) {
  const auto threads = int(settings.integer("threads").value_or(0));
  if (!settings.isOn("prefill"))
    return profileToken(model, workload, threads);
  return profilePrompt(model, workload.promptTokens,
                       int(settings.integer("runs").value_or(DefaultPromptRuns)), threads);
}

/// A bundle runs without the compiler, and then its page has the figures alone.
Json descriptionOf(engine::Model &model) {
  if (findCompiler())
    return describeKernels(model);
  note("note: mlxcel-compile is not installed, so the page has no IR, source or graphs");
  return {};
}

void profile(Settings &settings) {
  if (followIfAsked(settings))
    return;
  const Workload workload = readWorkload(settings, DefaultNewTokens);
  if (settings.isOn("prefill") && workload.batch > 1)
    throw UsageError("--prefill profiles one sequence's prompt, so --batch does not apply");
  if (settings.has("runs") && !settings.isOn("prefill"))
    throw UsageError("--runs is for --prefill: a token's profile is over the -n tokens");
  const std::optional<KernelTimes> earlier = readEarlier(settings);
  const LocatedModel located = locateModel(settings);
  const std::optional<Path> page = reportPath(settings, "html", located),
                            trace = reportPath(settings, "trace", located);
  if (page && page == trace)
    throw UsageError("--html and --trace name the same file");
  engine::LoadOptions options = workload.fit(loadOptions(settings));
  options.trunkOnly = settings.isOn("trunk_only");
  engine::Model model(located, options);
  if (options.trunkOnly)
    note("--trunk-only {}", hasHostKernels(model.engine().plan())
                                ? "skips the CPU's kernels, so the model's output is meaningless"
                                : "changes nothing, since no kernel is placed on the CPU");

  const Profile profile = measure(model, workload, settings);
  Json json = {{"model", model.name()},
               {"device", model.device().description()},
               {"prompt_tokens", workload.promptTokens},
               {"batch", workload.batch}};
  json.update(profileAsJson(profile));
  std::string text = profileAsText(profile);
  if (earlier) {
    const KernelTimes times = KernelTimes::of(json);
    warnOfDifferences(*earlier, times);
    json["changes"] = changesAsJson(*earlier, times);
    text += '\n' + changesAsText(*earlier, times);
  }
  if (settings.isOn("json"))
    printJson(json);
  else
    printText(text);

  if (page) {
    publishFile(*page, profileAsPage(profile, json, descriptionOf(model)));
    note("wrote {}", settings.path("html").string());
  }
  if (trace)
    publishFile(*trace, profileAsTrace(profile));
  if (settings.has("dump_ir")) {
    const Path folder = settings.path("dump_ir");
    dumpAnnotatedIr(model, figuresByKernel(profile), folder);
    note("wrote the IR and each kernel's source to {}", folder.string());
  }
}

} // namespace

Command profileCommand() {
  return {"profile",
          "Time each kernel of a decoded token, or of a prompt",
          {"mlxcel-run profile -m model.gguf --html token.html",
           "mlxcel-run profile -m model.gguf --prefill --prompt-tokens 2048",
           "mlxcel-run profile -m model.gguf --trace token.json --dump-ir dump",
           "mlxcel-run profile -m edited.mlxcel --against before.json"},
          join({optionsOf(OptionGroup::Model),
                workloadFlags(DefaultNewTokens),
                optionsOf(OptionGroup::Profile),
                {optionWithKey("runs").withHelp("With --prefill: timed prompts (default 5)")}}),
          profile};
}

} // namespace mlxcel
