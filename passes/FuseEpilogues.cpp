// map(fusion { anchor }) -> fusion { map(anchor) }, where the map needs only its own column. A map
// that joins the results of two matmul kernels makes them one.
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_FUSEEPILOGUES
#include "passes/Passes.h.inc"

namespace {

/// The anchors' kernels that `map` reads, the latest first.
SmallVector<FusionOp> producersOf(MapOp map) {
  SetVector<FusionOp> producers;
  for (const Value input : inputsOf(map))
    if (auto fusion = input.getDefiningOp<FusionOp>(); fusion && followsAnchor(yielded(input)))
      producers.insert(fusion);
  SmallVector<FusionOp> sorted = to_vector(producers);
  llvm::sort(sorted, [](FusionOp a, FusionOp b) { return b->isBeforeInBlock(a); });
  return sorted;
}

Verdict isElementwise(MapOp map, FusionOp producer) {
  if (map.getSpan())
    return Verdict::no("it reduces over columns of other blocks");
  for (ColumnAccess access : map.getOps<ColumnAccess>()) {
    const Value tensor = access.getAccessed();
    if (tensor.getDefiningOp() != producer)
      continue;
    auto anchor = yielded(tensor).getDefiningOp<Anchor>();
    if ((anchor && !anchor.takesEpilogue()) || !followsAnchor(yielded(tensor)))
      return Verdict::no("that result passes through no epilogue");
    if (!access.getIndexMap())
      return Verdict::no("it reads other rows");
    if (!isa<AffineDimExpr>(access.getIndexMap()) || widthOf(tensor) != map.getWidth())
      return Verdict::no("it reads columns of other blocks");
  }
  return Verdict::yes();
}

bool comesFromHost(Value value) {
  Operation *op = value.getDefiningOp();
  return isOnHost(op) || (isa<MapOp>(op) && llvm::any_of(inputsOf(op), [](Value input) {
                            return isOnHost(input.getDefiningOp());
                          }));
}

/// The GPU's kernel should run while the CPU works, and not wait for it.
Verdict keepsOverlap(MapOp map) {
  return isOnHost(map) || llvm::none_of(inputsOf(map), comesFromHost)
             ? Verdict::yes()
             : Verdict::no("the kernel would wait for the CPU");
}

Value routingOf(FusionOp fusion) {
  for (MatmulOp matmul : fusion.getOps<MatmulOp>())
    if (matmul.getIds())
      return matmul.getIds();
  return {};
}

/// Two matmul kernels can run side by side in one launch if neither needs the other.
bool canJoin(FusionOp earlier, FusionOp later) {
  const auto isMatmul = [](FusionOp fusion) { return isa<MatmulOp>(mainAnchor(fusion)); };
  const auto comesFromEarlier = [&](Value input) { return input.getDefiningOp() == earlier; };
  return isMatmul(earlier) && isMatmul(later) && llvm::none_of(inputsOf(later), comesFromEarlier) &&
         (!routingOf(earlier) || !routingOf(later) || routingOf(earlier) == routingOf(later));
}

struct FuseEpilogues : impl::FuseEpiloguesBase<FuseEpilogues> {
  using FuseEpiloguesBase::FuseEpiloguesBase;

  void runOnOperation() override {
    for (const MapOp map : to_vector(getOperation().getOps<MapOp>()))
      absorb(map);
  }

  void absorb(MapOp map) {
    const SmallVector<FusionOp> producers = producersOf(map);
    for (const FusionOp producer : producers) {
      Verdict verdict = isElementwise(map, producer);
      if (verdict)
        verdict = canFuse({producer, map});
      if (verdict)
        verdict = keepsOverlap(map);
      if (explain)
        remark(map, "fused into the epilogue of " + skeletonOf(producer), verdict);
      if (!verdict)
        continue;
      const auto *other = llvm::find_if(producers, [&](FusionOp other) {
        return other->isBeforeInBlock(producer) && isElementwise(map, other) &&
               canJoin(other, producer) && canFuse({other, producer, map});
      });
      if (other == producers.end())
        fuse({producer, map});
      else
        fuse({*other, producer, map});
      return;
    }
  }
};

} // namespace
} // namespace mlxcel::dec
