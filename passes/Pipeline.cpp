#include "passes/Pipeline.h"

#include "passes/Passes.h"
#include "runtime/support/Error.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace mlxcel {

static std::vector<std::unique_ptr<Pass>>
passesFor(const CompileOptions &options, const std::map<std::string, Tiles> &tuned, bool explain) {
  std::vector<std::unique_ptr<Pass>> passes;
  passes.push_back(dec::createDecompose());
  if (options.kvCache != "f16")
    passes.push_back(dec::createQuantizeCaches({options.kvCache + "_0"}));
  if (options.ranks > 1)
    passes.push_back(dec::createSplitAmongRanks({options.rank, options.ranks}));
  if (options.target.isCuda()) // With none to move, it still counts the layers.
    passes.push_back(dec::createPlaceExperts({options.cpuExpertLayers, options.target.fuseRouting,
                                              options.cpuDenseLayers, options.cachesExperts}));
  passes.push_back(dec::createFormKernels({.maps = !options.fuse}));
  if (options.fuse) {
    passes.push_back(dec::createMergeSiblings({explain}));
    if (options.target.fuseRouting)
      passes.push_back(dec::createFuseRouting({explain}));
    // In a GPU's piece a product's epilogue is one more pass over memory, while the next kernel
    // reads its input anyway. A tower has only pieces.
    if (!options.target.isCuda() || options.vision != Vision::Tower)
      passes.push_back(dec::createFuseEpilogues({explain}));
    passes.push_back(dec::createFusePrologues({explain}));
  }
  passes.push_back(dec::createFlattenHooks());
  if (options.target.isCuda() && options.asksForCpu())
    passes.push_back(dec::createOverlapHost());
  passes.push_back(dec::createOutlineKernels());
  passes.push_back(dec::createTile(options.target, tuned));
  passes.push_back(dec::createPlanBuffers());
  if (options.target.isCuda())
    passes.push_back(dec::createPlanOverlap());
  return passes;
}

void runPipeline(IrModule &module, const CompileOptions &options,
                 const std::map<std::string, Tiles> &tuned, const PipelineObserver &observer) {
  MLIRContext *context = module.op().getContext();
  module.verify();
  for (std::unique_ptr<Pass> &pass : passesFor(options, tuned, observer.explains)) {
    const StringRef flag = pass->getArgument();
    PassManager manager(context, ModuleOp::getOperationName());
    // Verifying evaluates every index map, so it waits until equal layers have merged.
    manager.enableVerifier(flag == "dec-outline-kernels");
    if (pass->getOpName() == dec::EntryOp::getOperationName())
      manager.addNestedPass<dec::EntryOp>(std::move(pass));
    else
      manager.addPass(std::move(pass));
    if (failed(manager.run(module.op())))
      fail("{}", module.takeErrors());
    if (observer.afterPass)
      observer.afterPass(flag, module);
  }
}

void annotateKernels(IrModule &module, const std::map<std::string, std::string> &figures) {
  for (const auto &[name, text] : figures)
    if (auto kernel = module.op().lookupSymbol<dec::KernelOp>(name))
      kernel.setProfile(text);
}

} // namespace mlxcel
