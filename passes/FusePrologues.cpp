// fusion { anchor(map(x)) } takes the map in, with its reductions if one block sees each run whole.
// This is how a norm joins a matvec, head norms and RoPE join attention, and conv1d joins the
// recurrence. A map that later kernels read too is stored from the hook, or repeated if it is only
// a view. A map that no kernel can take becomes a kernel, and takes its own producers in.
#include "ir/Hooks.h"
#include "ir/IndexMaps.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_FUSEPROLOGUES
#include "passes/Passes.h.inc"

namespace {

/// Where the columns that a fusion computes come from.
class Reach {
public:
  struct Hook {
    OpOperand *operand; // The anchor's. Null for an epilogue and for a map alone.
    bool isEpilogue;
    int64_t width;
    int64_t span = 0;
  };
  /// Hook `hook` reads the tensor at `index`, or needs it in memory when that is null.
  struct Use {
    size_t hook;
    AffineExpr index;
    bool operator==(const Use &) const = default;
  };

  explicit Reach(FusionOp fusion) : fusion(fusion) {
    const AffineExpr column = getAffineDimExpr(0, fusion.getContext());
    for (Anchor anchor : fusion.getOps<Anchor>())
      for (OpOperand &operand : anchor->getOpOperands())
        if (isFloatRows(operand.get().getType()))
          start({&operand, false, widthOf(operand.get())}, operand.get(),
                anchor.takesHook(operand) ? column : AffineExpr());
    for (const Value result : fusion.getBody()->back().getOperands())
      if (result.getDefiningOp<MapOp>() && (followsAnchor(result) || !mainAnchor(fusion)))
        start({nullptr, followsAnchor(result), widthOf(result)}, result, column);
  }

  SmallVector<Hook> hooks;
  DenseMap<Operation *, SmallVector<Use>> uses;

private:
  void start(Hook hook, Value tensor, AffineExpr index) {
    // A map alone is one hook, however many results it has.
    if (hooks.empty() || mainAnchor(fusion))
      hooks.push_back(hook);
    follow(tensor, {hooks.size() - 1, index});
  }

  void follow(Value tensor, Use use) {
    auto map = tensor.getDefiningOp<MapOp>();
    if (!map)
      return;
    visit(map, use);
    if (const int64_t span = map.getSpan(); span && map->getParentOp() == fusion) {
      hooks[use.hook].span = span;
      visit(map, {use.hook, wholeRuns(use.index, hooks[use.hook].width, span)});
    }
  }

  void visit(MapOp map, Use use) {
    if (llvm::is_contained(uses[map], use))
      return;
    uses[map].push_back(use);
    if (map->getParentOp() != fusion)
      return;
    const int64_t width = hooks[use.hook].width;
    for (ColumnAccess access : map.getOps<ColumnAccess>()) {
      const AffineExpr index = access.getIndexMap();
      follow(access.getAccessed(), {use.hook, index ? compose(index, use.index, width) : index});
    }
  }

  FusionOp fusion;
};

Verdict canEvaluate(MapOp map, const Reach::Hook &hook, AffineExpr index) {
  if (!index)
    return Verdict::no("the kernel needs it in memory");
  const int64_t span = map.getSpan();
  if (!span)
    return Verdict::yes();
  if (hook.isEpilogue)
    return Verdict::no("an epilogue cannot reduce");
  if (hook.span && hook.span != span)
    return Verdict::no("the hook already reduces over " + Twine(hook.span) + " columns");
  if (hook.operand && !cast<Anchor>(hook.operand->getOwner()).canReduce(*hook.operand, span))
    return Verdict::no("no block sees runs of " + Twine(span) + " columns whole");
  if (!keepsRuns(index, hook.width, span))
    return Verdict::no("the hook reads across its runs");
  return Verdict::yes();
}

bool isFreeToRepeat(MapOp map) {
  const bool isView = llvm::hasNItems(*map.getBody(), 2) && isa<ReadOp>(map.getBody()->front());
  return isView ||
         llvm::all_of(inputsOf(map), [](Value input) { return isVector(input.getType()); });
}

bool isReadOutside(MapOp map, FusionOp fusion) {
  return llvm::any_of(map->getUsers(), [&](Operation *user) { return !fusion->isAncestor(user); });
}

Verdict canTake(MapOp map, FusionOp fusion) {
  if (Verdict verdict = onOneDevice({map, fusion}); !verdict)
    return verdict;
  const Reach reach(fusion);
  bool coversEveryColumn = false;
  for (const Reach::Use use : reach.uses.lookup(map)) {
    const Reach::Hook &hook = reach.hooks[use.hook];
    if (Verdict verdict = canEvaluate(map, hook, use.index); !verdict)
      return verdict;
    coversEveryColumn |=
        !hook.isEpilogue && isa<AffineDimExpr>(use.index) && hook.width == map.getWidth();
  }
  if (!isReadOutside(map, fusion) || isFreeToRepeat(map))
    return Verdict::yes();
  if (llvm::any_of(map->getUsers(), llvm::IsaPred<OutputOp>))
    return Verdict::no("it is an output, which prefill needs without this kernel");
  if (!coversEveryColumn)
    return Verdict::no("others read it too, and no input hook computes all of it");
  return canFuse({map, fusion});
}

/// The last map outside that the fusion reads. All of its readers have then been decided on.
MapOp latestProducer(FusionOp fusion) {
  MapOp latest;
  for (const Value input : inputsOf(fusion))
    if (auto map = input.getDefiningOp<MapOp>(); map && (!latest || latest->isBeforeInBlock(map)))
      latest = map;
  return latest;
}

MapOp copyFor(MapOp map, FusionOp fusion) {
  auto copy = cast<MapOp>(OpBuilder(map).clone(*map));
  map->replaceUsesWithIf(copy->getResults(),
                         [&](OpOperand &use) { return fusion->isAncestor(use.getOwner()); });
  return copy;
}

struct FusePrologues : impl::FuseProloguesBase<FusePrologues> {
  using FuseProloguesBase::FuseProloguesBase;

  void runOnOperation() override {
    for (const FusionOp fusion : to_vector(getOperation().getOps<FusionOp>()))
      grow(fusion);
    for (auto maps = getOperation().getOps<MapOp>(); !maps.empty();
         maps = getOperation().getOps<MapOp>())
      grow(fuse(to_vector(maps).back().getOperation()));
  }

  void grow(FusionOp fusion) {
    while (MapOp map = latestProducer(fusion)) {
      const Verdict verdict = canTake(map, fusion);
      if (explain)
        remark(map, "fused into a hook of " + skeletonOf(fusion), verdict);
      if (!verdict)
        grow(fuse(map.getOperation()));
      else
        fusion =
            fuse({isReadOutside(map, fusion) && isFreeToRepeat(map) ? copyFor(map, fusion) : map,
                  fusion});
    }
  }
};

} // namespace
} // namespace mlxcel::dec
