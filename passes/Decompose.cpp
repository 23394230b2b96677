// rms_norm(x) -> map { x * rsqrt(reduce(x * x) ...) }, and so on for every named op.
// Labels and locations keep the names, so that a kernel can say which ops it came from.
#include "passes/Origin.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_DECOMPOSE
#include "passes/Passes.h.inc"

namespace {

StringRef nameOf(Operation &op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getLabel() ? *map.getLabel() : op.getName().stripDialect();
}

struct Decompose : impl::DecomposeBase<Decompose> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*getOperation().getBody())))
      if (isOpTriviallyDead(&op))
        op.erase();

    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody())) {
      op.setLoc(withOpName(op.getLoc(), nameOf(op)));
      if (auto named = dyn_cast<Decomposable>(op)) {
        OpBuilder builder(&op);
        const SmallVector<Value> results = named.decompose(builder);
        results.front().getDefiningOp<MapOp>().setLabel(nameOf(op));
        op.replaceAllUsesWith(results);
        op.erase();
      }
    }
  }
};

} // namespace
} // namespace mlxcel::dec
