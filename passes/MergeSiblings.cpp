// fusion { matmul(A, x) }, fusion { matmul(B, x) } -> fusion { both }, whatever their formats, so
// that x is staged once. Not across routings.
#include "ir/Hooks.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_MERGESIBLINGS
#include "passes/Passes.h.inc"

namespace {

/// Each takes a weight and a result of a kernel's operands, and hooks need some too.
constexpr size_t MaxSiblings = 10;

MatmulOp matmulOf(FusionOp fusion) {
  return dyn_cast_or_null<MatmulOp>(mainAnchor(fusion).getOperation());
}

Verdict canMerge(FusionOp earlier, FusionOp later) {
  if (matmulOf(earlier).getIds() != matmulOf(later).getIds())
    return Verdict::no("they are routed differently");
  if (llvm::range_size(earlier.getOps<MatmulOp>()) >= MaxSiblings)
    return Verdict::no("the kernel has no room for more operands");
  return canFuse({earlier, later});
}

struct MergeSiblings : impl::MergeSiblingsBase<MergeSiblings> {
  using MergeSiblingsBase::MergeSiblingsBase;

  void runOnOperation() override {
    // By the input's value inside its own fusion, which merging that fusion leaves as it is.
    DenseMap<Value, SmallVector<FusionOp>> readers;
    for (const FusionOp fusion : to_vector(getOperation().getOps<FusionOp>())) {
      MatmulOp matmul = matmulOf(fusion);
      if (!matmul)
        continue;
      const Value input = matmul.getInput();
      SmallVector<FusionOp> &siblings =
          readers[input.getDefiningOp<FusionOp>() ? yielded(input) : input];
      if (!merge(siblings, fusion))
        siblings.push_back(fusion);
    }
  }

  bool merge(MutableArrayRef<FusionOp> siblings, FusionOp fusion) {
    for (FusionOp &sibling : llvm::reverse(siblings)) {
      const Verdict verdict = canMerge(sibling, fusion);
      if (explain)
        remark(fusion, "merged with a matmul of the same input", verdict);
      if (verdict) {
        sibling = fuse({sibling, fusion});
        return true;
      }
    }
    return false;
  }
};

} // namespace
} // namespace mlxcel::dec
