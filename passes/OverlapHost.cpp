// gpu; host; rest -> host; gpu; rest, where only the rest reads the GPU's fusion. A shared expert
// then runs while the CPU works on the routed ones. Fusions that use state keep their place.
#include "ir/Placement.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_OVERLAPHOST
#include "passes/Passes.h.inc"

namespace {

SmallVector<Operation *> readersOf(FusionOp fusion) {
  return llvm::map_to_vector(fusion->getUsers(), [&](Operation *user) {
    return fusion->getBlock()->findAncestorOpInBlock(*user);
  });
}

bool canRunAfter(FusionOp fusion, Operation *host) {
  return llvm::none_of(inputsOf(fusion), [](Value input) { return isState(input.getType()); }) &&
         llvm::all_of(readersOf(fusion),
                      [&](Operation *reader) { return host->isBeforeInBlock(reader); });
}

struct OverlapHost : impl::OverlapHostBase<OverlapHost> {
  void runOnOperation() override {
    const SmallVector<FusionOp> fusions = to_vector(getOperation().getOps<FusionOp>());
    Operation *lastOfRun = nullptr;
    for (FusionOp fusion : llvm::reverse(fusions)) {
      if (!isOnHost(fusion)) {
        if (lastOfRun && canRunAfter(fusion, lastOfRun))
          fusion->moveAfter(lastOfRun);
      } else if (llvm::none_of(readersOf(fusion), isOnHost)) {
        lastOfRun = fusion;
      }
    }
  }
};

} // namespace
} // namespace mlxcel::dec
