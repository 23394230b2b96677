#include "driver/Compilation.h"

#include "codegen/BuildPlan.h"
#include "codegen/toolchain/CompileModules.h"
#include "driver/Description.h"
#include "driver/Explanation.h"
#include "driver/ProgramListing.h"
#include "models/Registry.h"
#include "passes/Pipeline.h"
#include "runtime/plan/Drafting.h"
#include "runtime/plan/Placement.h"
#include "runtime/plan/Tensors.h"
#include "runtime/support/DumpFile.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

namespace mlxcel {

CompilerInput::CompilerInput(const std::vector<std::string> &checkpointPaths, std::string drafter,
                             Vision vision)
    : drafter(std::move(drafter)), vision(vision) {
  open(checkpointPaths);
}

CompilerInput::CompilerInput(const Path &irFile, const Path &model)
    : irName(irFile), irText(readTextFile(irFile)) {
  std::vector<std::string> paths = IrModule::parse(irText, irName).checkpoints();
  if (paths.empty())
    fail("{} names no checkpoint: compile a file that --dump-ir wrote", irName);
  for (std::string &path : paths)
    path = std::filesystem::absolute(irFile).parent_path() / path;
  if (!model.empty())
    paths[ModelCheckpoint] = model;
  open(paths);
}

void CompilerInput::open(const std::vector<std::string> &paths) {
  for (const std::string &path : paths)
    pointers.push_back(opened.emplace_back(std::make_unique<Checkpoint>(path)).get());
}

IrModule CompilerInput::ir() const {
  IrModule module = vision == Vision::Tower ? buildTower(*pointers[ModelCheckpoint])
                    : irName.empty() ? buildModel(pointers, drafter, vision == Vision::Embeddings)
                                     : IrModule::parse(irText, irName);
  std::vector<std::string> paths;
  paths.reserve(pointers.size());
  for (const Checkpoint *checkpoint : pointers)
    paths.push_back(checkpoint->path());
  module.setCheckpoints(paths);
  return module;
}

Plan planModel(const CompilerInput &input, const CompileOptions &options, const TunedTiles &tiles,
               const Observation &observation) {
  const Path &folder = observation.dumpFolder;
  int dumps = 0;
  const auto dump = [&](std::string_view name, const IrModule &module) {
    if (!folder.empty())
      publishDump(folder / fmt::format("{:02}-{}.mlir", dumps++, name), module.print());
  };
  IrModule module = input.ir();
  dump("input", module);
  runPipeline(module, options, tiles, {.afterPass = dump});
  if (observation.explain)
    observation.explain(explanationAsText(recordFusion(input.ir(), module, options)));
  Plan plan = buildPlan(module, options);
  if (observation.describe)
    observation.describe(describePlan(plan, module, recordFusion(input.ir(), module, options)));
  if (observation.finalIr)
    *observation.finalIr = module.print();
  if (!folder.empty()) {
    annotateKernels(module, observation.figures);
    publishDump(folder / "final.mlir", module.print());
    for (const Program &program : plan.programs)
      publishDump(folder / "programs" / (nameOf(program) + ".txt"), listProgram(plan, program));
  }
  if (options.vision != Vision::Tower && plan.properties.contains(BlockPatchesProperty))
    fail("this is a vision tower's IR, which is compiled only from its checkpoint, by --images");
  // IR may have been edited, or dumped before its checkpoint changed.
  for (const char *property : {"vocabulary", "context"})
    if (options.vision != Vision::Tower && !plan.properties.contains(property))
      fail("the IR's dec.properties must give its {}", property);
  for (const Buffer &buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::Weight)
      weightTensor(buffer.slice, input.checkpoints());
  return plan;
}

static std::string_view draftKindOf(const Plan &plan) {
  const auto kind = plan.properties.find(DraftKindProperty);
  if (kind == plan.properties.end())
    return DraftStyle(plan.properties.at(DraftStyleProperty)) == DraftStyle::Block ? "dflash"
                                                                                   : "mtp";
  if (kind->second < 0 || kind->second >= std::ssize(DraftKinds))
    fail("the IR's {} must be from 0 to {}, found {}", DraftKindProperty, DraftKinds.size() - 1,
         kind->second);
  return DraftKinds[kind->second];
}

StoredPlan compileModel(const CompilerInput &input, const CompileOptions &options,
                        const TunedTiles &tiles, const Observation &observation,
                        const Path &spillFolder) {
  std::string ir;
  Observation keepingIr = observation;
  keepingIr.finalIr = &ir;
  Plan plan = planModel(input, options, tiles, keepingIr);
  if (plan.ranks() != options.ranks)
    fail("this IR is one rank's alone, and a bundle needs them all: compile a dump from before "
         "dec-split-among-ranks, with --tensor-parallel {}",
         plan.ranks());
  const Path &dumps = observation.dumpFolder;
  compileModules(plan,
                 {dumps.empty() ? Path() : dumps / "kernels", spillFolder, observation.onCompiled});
  PlanOrigin origin = originOf(input.checkpoints(), options);
  if (plan.target.isCuda() && !hasHostKernels(plan))
    origin.hostIsa.clear();
  // IR brings its drafter and its expert cache with it, whatever the options say.
  if (plan.properties.contains(DraftStyleProperty))
    origin.options.drafter = draftKindOf(plan);
  origin.options.cachesExperts |= expertCacheSizeOf(plan).experts > 0;
  // And the format of its caches. Of several, the narrowest names the plan.
  for (const auto &[encoding, name] : {std::pair(Encoding::Q8_0, "q8"), {Encoding::Q4_0, "q4"}})
    if (std::ranges::count(plan.buffers, encoding,
                           [](const Buffer &buffer) { return buffer.state.format.encoding; }))
      origin.options.kvCache = name;
  return {std::move(origin), std::move(plan), std::move(ir)};
}

} // namespace mlxcel
