#include "runtime/measure/Recompile.h"

#include "runtime/bundle/CompileJob.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/Engine.h"
#include "runtime/support/Log.h"

#include <nlohmann/json.hpp>

namespace mlxcel {

static CompileJob jobThatMade(engine::Model &model) {
  const Plan &plan = model.engine().plan();
  CompileJob job{.options = model.compileOptions()};
  job.options.target = plan.target;
  for (const Checkpoint *checkpoint : model.checkpoints())
    job.checkpoints.push_back(checkpoint->path());
  for (const Kernel &kernel : plan.kernels)
    job.tiles[kernel.key] = kernel.tiles;

  const BundledSource source = model.bundledSource().value_or(BundledSource{job.options.fuse});
  job.options.fuse = source.fuse;
  if (source.isFromIr)
    job.irFile = source.irFile;
  if (source.isFromIr && source.irFile.empty())
    note("warning: the bundle keeps no copy of its IR, so this is the checkpoint's, without any "
         "edit");
  return job;
}

void dumpAnnotatedIr(engine::Model &model, const std::map<std::string, std::string> &figures,
                     const Path &folder) {
  CompileJob job = jobThatMade(model);
  job.dumpFolder = std::filesystem::absolute(folder);
  job.figures = figures;
  runJob(job, TemporaryFolder().path());
}

Json describeKernels(engine::Model &model) {
  CompileJob job = jobThatMade(model);
  job.describes = true;
  const TemporaryFolder folder;
  runJob(job, folder.path());
  return parseJson(readFile(folder.path() / JobDescriptionFile), "the compiler's description");
}

} // namespace mlxcel
