#include "runtime/measure/Profile.h"

#include "runtime/bundle/Bundle.h"
#include "runtime/bundle/CompileJob.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/Engine.h"
#include "runtime/support/Log.h"

namespace mlxcel {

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
  // Such a bundle has one plan for each device, and a run takes that or none.
  if (const Bundle opened = bundle.empty() ? Bundle() : readBundle(bundle); opened.isFromIr) {
    job.irFile = bundledIr(opened, plan.target);
    if (job.irFile.empty())
      note(
          "warning: {} keeps no copy of its IR, so this dump is the checkpoint's, without any edit",
          bundle.string());
  }
  runJob(job, TemporaryFolder().path());
}

} // namespace mlxcel
