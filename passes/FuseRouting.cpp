// fusion { top_k(r) }, fusion { matmul(W, x, ids) } -> fusion { both }: every block picks the
// experts itself, and one stores them for later kernels. Only into the first kernel that is routed.
#include "ir/Hooks.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_FUSEROUTING
#include "passes/Passes.h.inc"

namespace {

FusionOp firstRoutedBy(FusionOp routing) {
  FusionOp first;
  for (Operation *user : routing->getUsers())
    if (auto matmul = dyn_cast<MatmulOp>(user);
        matmul && matmul.getIds() && matmul.getIds().getDefiningOp() == routing)
      if (auto fusion = user->getParentOfType<FusionOp>();
          fusion && (!first || fusion->isBeforeInBlock(first)))
        first = fusion;
  return first;
}

Verdict canRoute(FusionOp routing, FusionOp experts) {
  for (const Value input : inputsOf(experts))
    if (input.getDefiningOp() == routing && !isIdRows(input.getType()))
      return Verdict::no("the experts' hooks read the routing weights");
  return canFuse({routing, experts});
}

struct FuseRouting : impl::FuseRoutingBase<FuseRouting> {
  using FuseRoutingBase::FuseRoutingBase;

  void runOnOperation() override {
    const auto isRouting = [](FusionOp fusion) { return skeletonOf(fusion) == "top_k"; };
    for (const FusionOp routing :
         to_vector(llvm::make_filter_range(getOperation().getOps<FusionOp>(), isRouting))) {
      const FusionOp experts = firstRoutedBy(routing);
      const Verdict verdict =
          experts ? canRoute(routing, experts) : Verdict::no("it routes no matmul");
      if (explain)
        remark(routing, "fused into the experts' kernel", verdict);
      if (verdict)
        fuse({routing, experts});
    }
  }
};

} // namespace
} // namespace mlxcel::dec
