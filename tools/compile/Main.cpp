#include "kernels/common/Arguments.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/bundle/CompileJob.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/engine/DeviceChoice.h"
#include "runtime/engine/vision/PictureLayout.h"
#include "runtime/engine/vision/TowerSource.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "tools/cli/Output.h"
#include "tools/cli/Tool.h"
#include "tools/compile/Report.h"
#include "tools/compile/Subject.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

constexpr int DefaultTuningSeconds = 120;

void serveJob(const Path &folder) {
  const CompileJob job = readJob(folder);
  const CompilerInput input =
      job.irFile.empty() ? CompilerInput(job.checkpoints, job.options.drafter, job.options.vision)
                         : CompilerInput(Path(job.irFile), job.checkpoints.at(ModelCheckpoint));
  const auto describe = [&](const Json &description) {
    publishFile(folder / JobDescriptionFile, compactJson(description));
  };
  if (job.describes)
    planModel(input, job.options, job.tiles, {.describe = describe});
  else
    publishFile(folder / JobPlanFile, serializePlan(compileModel(input, job.options, job.tiles,
                                                                 {.dumpFolder = job.dumpFolder,
                                                                  .figures = job.figures,
                                                                  .onCompiled = reportJobProgress},
                                                                 folder)));
}

struct Destination {
  Target target;
  std::string device; // For `openDevice`. Empty unless this machine has it.
};

/// A GPU that this machine has describes itself better than its architecture's name does.
std::vector<Destination> chooseDestinations(std::vector<std::string> names,
                                            const Settings &settings) {
  const bool wantsGpu = names != std::vector<std::string>{"cpu"};
  const std::vector<CudaDeviceInfo> gpus = (wantsGpu ? listCudaDevices() : CudaDevices()).found;
  if (names.empty())
    names = {gpus.empty() ? "cpu" : gpus.front().target.isa};

  std::vector<Destination> destinations;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) != name)
      continue;
    Destination &chosen =
        destinations.emplace_back(Destination{namedTarget(*name), *name == "cpu" ? "cpu" : ""});
    const auto gpu = std::ranges::find(gpus, *name, [](auto &found) { return found.target.isa; });
    if (gpu != gpus.end())
      chosen = {gpu->target, fmt::format("cuda:{}", gpu->ordinal)};
    if (settings.has("schedule_for") && (chosen.target.isCuda() || names.size() == 1))
      chosen.target = scheduleFor(namedTarget(settings.text("schedule_for")), chosen.target);
    if (settings.has("routing"))
      chosen.target.fuseRouting = settings.text("routing") == "fused";
  }
  if (settings.isOn("tune") &&
      std::ranges::all_of(destinations, &std::string::empty, &Destination::device))
    fail("--tune times kernels on their device, and this machine has no {}", join(names, " or "));
  return destinations;
}

void checkTargetNames(const Settings &settings) try {
  for (const char *key : {"target", "schedule_for"})
    for (const std::string &name : settings.texts(key))
      namedTarget(name);
} catch (const Error &error) {
  throw UsageError(error.what());
}

std::optional<int> chooseCpuExpertLayers(const Settings &settings) {
  if (settings.has("n_cpu_moe"))
    return settings.integer("n_cpu_moe");
  return settings.isOn("cpu_moe") ? std::optional(AllLayers) : std::nullopt;
}

/// So that a run takes the bundle's plans with no flag.
void keepKvCache(const std::string &compiled, const Settings &settings, RunSettings &run) {
  if (settings.text("kv_cache", compiled) != compiled)
    throw UsageError(fmt::format("--kv-cache {} does not apply: the IR already has a cache of {}",
                                 settings.text("kv_cache"), compiled));
  run.erase("kv_cache");
  if (compiled != "f16")
    run["kv_cache"] = {compiled};
}

Observation observationOf(const Settings &settings, const std::string &dumpName) {
  Observation observation{.onCompiled = CompileProgress()};
  if (settings.has("dump_ir"))
    observation.dumpFolder = settings.path("dump_ir") / dumpName;
  if (settings.isOn("explain_fusion"))
    observation.explain = settings.isOn("json") ? logLine : printText;
  return observation;
}

/// Adds its plans to `plans`, except with --check. Prints its report or, with --json, gives it.
Json compileFor(const Destination &destination, const Subject &subject, const Settings &settings,
                std::vector<StoredPlan> &plans) {
  const Target &target = destination.target;
  const std::string &name = target.deviceName();
  const int cpuLayers = subject.bundle.model.settings.cpuMoeLayers.value_or(0);
  CompileOptions options{
      .target = target,
      .fuse = !settings.isOn("no_fuse"),
      .decodeRows = kernels::MaxStepRows,
      .tailRows = tailRowsFor(target),
      .cpuExpertLayers = target.isCuda() ? cpuLayers : 0,
      .kvCache = settings.text("kv_cache", "f16"),
      .sequenceRows = sequenceRowsFor(settings.integer("draft_max").value_or(0)),
      .vision = subject.vision,
      .cpuDenseLayers = target.isCuda() ? int(settings.integer("n_cpu_dense").value_or(0)) : 0,
      .cachesExperts = subject.bundle.model.settings.run.contains("n_cached_experts")
                           ? target.isCuda()
                           : settings.isOn("expert_cache") && gainsByExpertCache(target),
      .ranks = int(settings.integer("tensor_parallel").value_or(1))};
  if (options.ranks > 1 && (!target.isCuda() || options.asksForCpu() || settings.isOn("tune")))
    throw UsageError(
        "--tensor-parallel is for GPU targets, with all weights on them and no --tune");

  std::optional<Tuning> tuning;
  TunedTiles tiles;
  if (settings.isOn("tune") && !destination.device.empty()) {
    tuning = tune(*subject.plain, options, *engine::openDevice(destination.device),
                  settings.number("tune_seconds").value_or(DefaultTuningSeconds));
    tiles = tuning->tiles();
    cacheTiles(target, tiles);
  }
  if (options.ranks == 1) // Ranks must all add in one order, wherever their plans were made.
    tiles.merge(cachedTiles(target));

  const auto build = [&](const CompilerInput &input, const std::string &dumpName) {
    const Observation observation = observationOf(
        settings, options.ranks > 1 ? fmt::format("{}-rank{}", dumpName, options.rank) : dumpName);
    if (settings.isOn("check"))
      return planModel(input, options, tiles, observation);
    return plans.emplace_back(compileModel(input, options, tiles, observation)).plan;
  };
  const Plan plan = build(*subject.plain, name);
  const int context = int(settings.integer("context").value_or(plan.properties.at("context")));
  Json report = reportAsJson(plan, context);
  if (subject.withDrafter) {
    options.drafter = subject.drafter;
    report["drafter"] = drafterAsJson(build(*subject.withDrafter, name + '-' + subject.drafter));
  }
  std::string otherRanks;
  if (options.ranks > 1)
    report["ranks"].push_back(rankAsJson(plan, context));
  for (options.rank = 1; options.rank < options.ranks; ++options.rank) {
    options.drafter.clear();
    const Plan other = build(*subject.plain, name);
    report["ranks"].push_back(rankAsJson(other, context));
    otherRanks += rankAsText(other, context);
    options.drafter = subject.drafter;
    if (subject.withDrafter)
      build(*subject.withDrafter, name + '-' + subject.drafter);
  }
  std::string towers;
  if (subject.tower) {
    const int most = engine::mostPatchesOf(pictureRecipeOf(*subject.tower->checkpoints().front()));
    const int last = engine::towerRowsFor(most);
    for (int rows = engine::towerRowsFor(1); rows <= last; rows *= 2) {
      options = engine::towerOptions(options, rows);
      const Plan tower = build(*subject.tower, fmt::format("{}-tower-{}", name, rows));
      report["tower"].push_back(towerAsJson(tower));
      towers += towerAsText(tower);
    }
  }
  if (tuning)
    report["tuning"] = reportAsJson(*tuning);
  if (!settings.isOn("json"))
    printText((tuning ? reportAsText(*tuning) : "") + reportAsText(plan, name, context) +
              otherRanks + towers);
  return report;
}

void compile(Settings &settings) {
  if (settings.has("job"))
    return serveJob(settings.path("job"));
  if (!settings.has("model"))
    throw UsageError("name a model: a model.toml, a checkpoint folder, a .gguf file, a hub id or a "
                     "dumped .mlir file");
  settings.allowOneOf({"cpu_moe", "n_cpu_moe"});
  settings.allowOneOf({"check", "tune"});
  checkTargetNames(settings);
  const std::optional<int> flaggedLayers = chooseCpuExpertLayers(settings);

  Subject subject = chooseSubject(settings);
  Bundle &bundle = subject.bundle;
  ModelSettings &model = bundle.model.settings;
  bundle.folder =
      settings.has("output") ? settings.path("output") : Path(bundle.model.name + ".mlxcel");
  if (const auto layers = flaggedLayers ? flaggedLayers : chooseCpuExpertLayers(settings)) {
    model.cpuMoeLayers = layers;
    model.run.erase("cpu_moe");
    model.run.erase("n_cpu_moe");
  }
  // So that a run takes the bundle's plans with no flag.
  for (const char *key : {"n_cpu_dense", "expert_cache", "tensor_parallel"})
    if (settings.has(key))
      model.run[key] = settings.texts(key);
  if (settings.has("target"))
    model.targets = settings.texts("target");

  std::vector<StoredPlan> plans;
  Json reports;
  for (const Destination &destination : chooseDestinations(model.targets, settings))
    reports[destination.target.deviceName()] = compileFor(destination, subject, settings, plans);
  Json result;
  if (!settings.isOn("check")) {
    keepKvCache(plans.front().origin.options.kvCache, settings, model.run);
    if (plans.front().origin.options.cachesExperts)
      model.run["expert_cache"] = {"true"};
    writeBundle(bundle, plans);
    note("wrote {}", bundle.folder.string());
    result["bundle"] = bundle.folder.string();
  }
  result["targets"] = std::move(reports);
  if (settings.isOn("json"))
    printJson(result);
}

Command compileCommand() {
  return {
      "mlxcel-compile",
      "Compiles a language model to fused kernels, in a bundle that mlxcel-run takes.",
      {"mlxcel-compile model.toml",
       "mlxcel-compile model.gguf --target sm_89 --target sm_121 -o model.mlxcel",
       "mlxcel-compile model.gguf --target sm_89 --check",
       "mlxcel-compile model.gguf --dump-ir dump --explain-fusion",
       "mlxcel-compile dump/cpu/final.mlir -o edited.mlxcel"},
      {{"model", Option::ModelName, "MODEL",
        "A model.toml, a checkpoint folder, a .gguf file, a hub id, a bundle or a dumped .mlir "
        "file"},
       optionWithKey("target"),
       optionWithKey("output"),
       optionWithKey("check"),
       optionWithKey("dump_ir").withHelp(
           "Write the IR after each pass, and each kernel's source and assembly"),
       optionWithKey("explain_fusion"),
       optionWithKey("no_fuse"),
       optionWithKey("quantize").withHelp("Quantise a float checkpoint into the bundle"),
       optionWithKey("tune"),
       optionWithKey("tune_seconds"),
       optionWithKey("schedule_for").withHelp("Give the GPU targets this one's tiles and features"),
       optionWithKey("routing").withHelp("Whether the experts' kernel also picks the experts"),
       optionWithKey("context").withHelp("Report memory at this context; default: the model's own"),
       optionWithKey("kv_cache"),
       optionWithKey("cpu_moe"),
       optionWithKey("n_cpu_moe"),
       optionWithKey("n_cpu_dense"),
       optionWithKey("expert_cache")
           .withHelp("Keep the experts on the CPU, with a cache on the GPU"),
       optionWithKey("tensor_parallel").withHelp("Compile a plan for each of N GPUs"),
       optionWithKey("draft_kind")
           .withHelp("Compile this drafter too; default: the checkpoint's own head"),
       optionWithKey("draft_model"),
       optionWithKey("draft_max").withHelp("Make room for so many drafts a round, if more than 15"),
       optionWithKey("images"),
       optionWithKey("mmproj"),
       optionWithKey("json").withHelp("Print the report as JSON"),
       optionWithKey("job")},
      compile,
      {"model", "target", "output", "quantize", "check"}};
}

} // namespace
} // namespace mlxcel

int main(int argc, char **argv) { return mlxcel::runTool({mlxcel::compileCommand()}, argc, argv); }
