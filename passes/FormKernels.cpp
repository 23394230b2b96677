// matmul(W, x) -> fusion { matmul(W, x) }. Later passes grow these fusions.
#include "passes/Fusion.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_FORMKERNELS
#include "passes/Passes.h.inc"

namespace {

struct FormKernels : impl::FormKernelsBase<FormKernels> {
  using FormKernelsBase::FormKernelsBase;

  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody()))
      if (isa<Anchor>(op) || (maps && isa<MapOp>(op)))
        fuse(&op);
  }
};

} // namespace
} // namespace mlxcel::dec
