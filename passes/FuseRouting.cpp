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

/// Such as each chosen expert's bias, which is added to its result.
bool joinsLookupAndResult(Operation *op, FusionOp routing, FusionOp experts) {
  const auto isFrom = [](Operation *producer) {
    return [=](Value value) { return value.getDefiningOp() == producer; };
  };
  const auto isLookup = [&](Value value) {
    auto map = value.getDefiningOp<MapOp>();
    return map && llvm::any_of(inputsOf(map), [&](Value input) {
             return isFrom(routing)(input) && isIdRows(input.getType());
           });
  };
  const SmallVector<Value> inputs = inputsOf(op);
  return llvm::any_of(inputs, isFrom(experts)) && llvm::any_of(inputs, isLookup);
}

Verdict canRoute(FusionOp routing, FusionOp experts) {
  for (const Value input : inputsOf(experts))
    if (input.getDefiningOp() == routing && !isIdRows(input.getType()))
      return Verdict::no("the experts' hooks read the routing weights");
  // IR that was dumped after its epilogues were fused has the lookup inside already.
  for (Operation *user : routing->getUsers())
    if (experts->isProperAncestor(user) && !isa<MatmulOp>(user))
      return Verdict::no("the experts' hooks look up by the ids");
  for (Operation *user : experts->getUsers())
    if (auto map = user->getParentOfType<MapOp>();
        map && joinsLookupAndResult(map, routing, experts))
      return Verdict::no("the experts' epilogue looks up by the ids");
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
