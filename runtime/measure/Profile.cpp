#include "runtime/measure/Profile.h"

#include "runtime/bundle/Bundle.h"
#include "runtime/bundle/CompileJob.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/Engine.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

namespace mlxcel {

/// Makes the job compile what the bundle's plan came from, if that plan is the one that ran.
static void followBundle(const Bundle &bundle, const engine::Model &model, CompileJob &job) {
  std::optional<BundledPlan> ran;
  try {
    ran = readBundledPlan(bundle, originOf(model.checkpoints(), model.compileOptions()));
  } catch (const Error &) {
    return; // The run compiled the checkpoint, as the job will.
  }
  job.options.fuse = ran->options.fuse;
  if (bundle.isFromIr)
    job.irFile = ran->irFile;
  if (bundle.isFromIr && job.irFile.empty())
    note("warning: {} keeps no copy of its IR, so this dump is the checkpoint's, without any edit",
         bundle.folder.string());
}

TokenProfile profileToken(engine::Model &model, const Workload &workload) {
  const Plan &plan = model.engine().plan();
  const Program &program = *plan.find(Entry::Kind::Generate, Mode::Decode, workload.batch);

  runWorkload(model, workload); // Pages, caches and clocks are cold at first.
  const double unprofiled =
      runWorkload(model, workload).decodeSeconds * workload.batch / workload.decodedTokens();
  const auto runs =
      model.engine().executor().profile(program, [&] { runWorkload(model, workload); });
  return {.plan = plan,
          .program = program,
          .stages = timeStages(plan, program, workload.depth(), runs),
          .timeline = runs[runs.size() / 2],
          .noise = tokenNoise(runs),
          .unprofiledMicroseconds = 1e6 * unprofiled,
          .bandwidth = model.device().measureReadBytesPerSecond()};
}

void dumpAnnotatedIr(engine::Model &model, const Path &bundle,
                     const std::map<std::string, std::string> &figures, const Path &folder) {
  const Plan &plan = model.engine().plan();
  CompileJob job{.options = model.compileOptions(),
                 .dumpFolder = std::filesystem::absolute(folder),
                 .figures = figures};
  job.options.target = plan.target;
  for (const Checkpoint *checkpoint : model.checkpoints())
    job.checkpoints.push_back(checkpoint->path());
  for (const Kernel &kernel : plan.kernels)
    job.tiles[kernel.key] = kernel.tiles;
  if (!bundle.empty())
    followBundle(readBundle(bundle), model, job);
  runJob(job, TemporaryFolder().path());
}

} // namespace mlxcel
