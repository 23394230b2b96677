#include "runtime/bundle/ObtainPlan.h"

#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Bundle.h"
#include "runtime/bundle/CompileJob.h"
#include "runtime/bundle/HostCompiler.h"
#include "runtime/bundle/Mmproj.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <mutex>

namespace mlxcel {
namespace {

/// NVRTC's release is left out: asking would load it, and a cubin outlives its compiler.
std::string planKey(const PlanOrigin &origin, const TunedTiles &tiles) {
  const bool asksForCpu = !origin.options.target.isCuda() || origin.options.asksForCpu();
  return digest({archive("options", origin.options), join(origin.fingerprints, " "), origin.hostIsa,
                 origin.cudaLibrary, archive("tuning", tiles),
                 fileIdentity(findCompiler().value_or("")),
                 asksForCpu ? hostCompilerIdentity() : ""});
}

void keepUntilExit(std::unique_ptr<TemporaryFolder> folder) {
  static std::mutex mutex;
  static std::vector<std::unique_ptr<TemporaryFolder>> kept;
  const std::lock_guard lock(mutex);
  kept.push_back(std::move(folder));
}

Plan compile(const CompileJob &job, const std::string &key) {
  const Target &target = job.options.target;
  note("compiling {}for {}, once: later runs use the cache",
       job.options.vision == Vision::Tower ? "the vision tower " : "", target.isa);
  auto folder = std::make_unique<TemporaryFolder>();
  runJob(job, folder->path());

  const std::string serialized = readFile(folder->path() / JobPlanFile);
  Plan plan = parsePlan(serialized).plan;
  locateBinaries(plan, std::array{cachedBinariesFolder(), folder->path()});
  const auto isSpilled = [&](const Module &module) {
    return Path(module.binary).parent_path() == folder->path();
  };
  if (std::ranges::any_of(plan.modules, isSpilled))
    keepUntilExit(std::move(folder));
  else
    cachePlan(key, serialized);
  return plan;
}

} // namespace

LocatedModel locateModel(std::string_view model, const ResolveOptions &options) {
  if (!isBundle(expandHome(model)))
    return {resolveModel(model, options)};

  Bundle bundle = readBundle(expandHome(model));
  ModelSettings &settings = bundle.model.settings;
  if (!options.quantize.empty() && options.quantize != settings.quantize) {
    settings.quantize = options.quantize;
    bundle.model.checkpoint.clear();
  }
  if (bundle.model.checkpoint.empty()) {
    try {
      const ModelSource found = resolveModel(
          settings.source, {options.tokenizerOnly, settings.quantize, settings.revision});
      bundle.model.checkpoint = found.checkpoint;
      bundle.model.mmproj = found.mmproj;
    } catch (const Error &error) {
      fail("{} needs its checkpoint: {}", bundle.folder.string(), error.what());
    }
  }
  if (std::error_code missing; !exists(bundle.model.mmproj, missing))
    if (Path beside = findMmproj(bundle.model.checkpoint); !beside.empty())
      bundle.model.mmproj = std::move(beside);
  // Only shapes are compared with the plan's, and a fine-tune has the same.
  if (std::error_code missing; !bundle.compiledWith.empty() && settings.quantize.empty() &&
                               !equivalent(bundle.compiledWith, bundle.model.checkpoint, missing))
    note("note: using the checkpoint {}; the bundle was compiled with {}",
         bundle.model.checkpoint.string(), bundle.compiledWith.string());
  return {std::move(bundle.model), bundle.folder};
}

ObtainedPlan obtainPlan(std::span<const Checkpoint *const> checkpoints,
                        const CompileOptions &options, const Path &bundle,
                        std::optional<int> neededRows) {
  const PlanOrigin origin = originOf(checkpoints, options);
  if (!bundle.empty()) {
    const Bundle opened = readBundle(bundle);
    try {
      PlanOrigin enough = origin;
      enough.options.decodeRows = neededRows.value_or(options.decodeRows);
      BundledPlan bundled = readBundledPlan(opened, enough);
      Plan &plan = bundled.plan;
      // The widest decode step sizes a GPU's mailbox.
      std::erase_if(plan.programs, [&](const Program &program) {
        return program.mode == Mode::Decode &&
               program.rows > std::max(options.decodeRows, plan.contract.sequenceRows);
      });
      if (plan.target.name == options.target.name &&
          plan.target.multiprocessors != options.target.multiprocessors)
        note("note: the bundle is tiled for {} SMs and this GPU has {}; compiling here may be "
             "faster",
             plan.target.multiprocessors, options.target.multiprocessors);
      return {std::move(plan),
              BundledSource{bundled.options.fuse, opened.isFromIr, bundled.irFile}};
    } catch (const Error &error) {
      if (opened.isFromIr)
        fail("{}; compile its IR again{}", error.what(),
             opened.irFiles.empty() ? "" : ", by giving the bundle to mlxcel-compile");
      if (!findCompiler())
        fail("{}, and mlxcel-compile is not installed", error.what());
      note("{}; using its checkpoint instead", error.what());
    }
  }

  // Ranks must all add in one order, and their machines may have been tuned apart.
  CompileJob job{.options = options,
                 .tiles = options.ranks > 1 ? TunedTiles() : cachedTiles(options.target)};
  const std::string key = planKey(origin, job.tiles);
  if (std::optional<Plan> cached = findCachedPlan(key))
    return {std::move(*cached)};
  for (const Checkpoint *checkpoint : checkpoints)
    job.checkpoints.push_back(checkpoint->path());
  return {compile(job, key)};
}

Plan obtainTowerPlan(const Checkpoint &tower, const CompileOptions &options, const Path &bundle) {
  const std::array checkpoints{&tower};
  const bool isHeld = !bundle.empty() && readBundle(bundle).model.settings.images;
  if (!bundle.empty() && !isHeld && !findCompiler())
    fail("{} holds no vision tower, and mlxcel-compile is not installed: compile it with --images",
         bundle.string());
  return obtainPlan(checkpoints, options, isHeld ? bundle : Path()).plan;
}

} // namespace mlxcel
