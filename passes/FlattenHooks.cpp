// fusion { maps..., anchor, maps... } -> one map for each of the anchor's inputs, and one epilogue
// for each set of results that are combined. Index maps compose, and equal scalars are shared.
#include "ir/Hooks.h"
#include "ir/IndexMaps.h"
#include "passes/Fusion.h"
#include "passes/Passes.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_FLATTENHOOKS
#include "passes/Passes.h.inc"

namespace {

/// Builds one map from chains of a fusion's maps.
class Inliner {
public:
  Inliner(FusionOp fusion, int64_t width)
      : fusion(fusion), width(width), builder(fusion.getContext()),
        column(builder.getAffineDimExpr(0)) {
    builder.setInsertionPointToEnd(body.get());
  }

  void addResult(Value tensor) { results.push_back(element(tensor, column)); }

  /// Whether the results so far compute all of `tensor` on their way.
  bool covers(Value tensor) const {
    return widthOf(tensor) == width && inlinedWhole.contains(tensor.getDefiningOp());
  }

  MapOp finish(Operation *before) {
    YieldOp::create(builder, fusion.getLoc(), results);
    builder.setInsertionPoint(before);
    auto map = MapOp::create(
        builder, before->getLoc(),
        SmallVector<Type>(results.size(), rowsType(fusion.getContext(), width)), label());
    map.getRegion().push_back(body.release());
    return map;
  }

private:
  /// "conv1d silu l2_norm": those of the maps that went into it, in their order.
  StringAttr label() {
    SmallVector<StringRef> labels;
    for (MapOp map : fusion.getOps<MapOp>())
      if (inlined.contains(map) && map.getLabel())
        labels.push_back(*map.getLabel());
    return labels.empty() ? StringAttr() : builder.getStringAttr(llvm::join(labels, " "));
  }

  Value element(Value tensor, AffineExpr index) {
    auto map = tensor.getDefiningOp<MapOp>();
    if (!map || map->getParentOp() != fusion)
      return share(ReadOp::create(builder, fusion.getLoc(), getElementTypeOrSelf(tensor), tensor,
                                  AffineMap::get(1, 0, index)));
    inlined.insert(map);
    if (index == column)
      inlinedWhole.insert(map);
    return scalar(map.getBody()->back().getOperand(cast<OpResult>(tensor).getResultNumber()),
                  index);
  }

  Value scalar(Value original, AffineExpr index) {
    if (const Value known = scalars.lookup({original, index}))
      return known;
    Operation *op = original.getDefiningOp();
    if (auto read = dyn_cast<ReadOp>(op)) {
      const Value value = element(read.getTensor(), compose(read.getIndexMap(), index, width));
      return scalars[{original, index}] = value;
    }
    // A run's total does not depend on the order in which the reader visits its columns.
    auto reduce = dyn_cast<ReduceOp>(op);
    const AffineExpr operandIndex =
        reduce ? wholeRuns(index, width, int64_t(reduce.getSpan())) : index;
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(operand.getParentBlock() == op->getBlock() ? scalar(operand, operandIndex)
                                                                    : operand);
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    if (auto columns = op->getAttrOfType<AffineMapAttr>("columns"))
      copy->setAttr("columns", AffineMapAttr::get(AffineMap::get(
                                   1, 0, compose(columns.getValue().getResult(0), index, width))));
    return scalars[{original, index}] = share(copy);
  }

  Value share(Operation *op) {
    for (Operation &earlier : llvm::make_range(body->begin(), op->getIterator()))
      if (OperationEquivalence::isEquivalentTo(&earlier, op, OperationEquivalence::exactValueMatch,
                                               nullptr, OperationEquivalence::IgnoreLocations)) {
        op->erase();
        return earlier.getResult(0);
      }
    return op->getResult(0);
  }

  FusionOp fusion;
  int64_t width;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  OpBuilder builder;
  AffineExpr column;
  SmallVector<Value> results;
  DenseMap<std::pair<Value, AffineExpr>, Value> scalars;
  DenseSet<Operation *> inlined, inlinedWhole;
};

using Stores = SmallVector<OpOperand *>;

/// Adds the stored values as the hook's last results, and yields those in their place.
MapOp finishWith(Inliner &hook, const Stores &stores, Operation *before) {
  for (OpOperand *store : stores)
    hook.addResult(store->get());
  MapOp map = hook.finish(before);
  for (auto [store, result] : llvm::zip(stores, map.getResults().take_back(stores.size())))
    store->set(result);
  return map;
}

void flatten(FusionOp fusion) {
  const SmallVector<MapOp> oldMaps = to_vector(fusion.getOps<MapOp>());
  Operation *yield = fusion.getBody()->getTerminator();

  // Results that one map combines belong to one epilogue.
  llvm::EquivalenceClasses<Operation *> combined;
  for (const MapOp map : oldMaps)
    for (const Value input : inputsOf(map))
      if (followsAnchor(input))
        combined.unionSets(input.getDefiningOp(), map);

  llvm::MapVector<Operation *, Stores> epilogues;
  Stores sideStores;
  for (OpOperand &store : yield->getOpOperands()) {
    auto anchor = store.get().getDefiningOp<Anchor>();
    if (isState(store.get().getType()) || (anchor && !anchor.takesEpilogue()))
      continue;
    if (followsAnchor(store.get()))
      epilogues[combined.getOrInsertLeaderValue(store.get().getDefiningOp())].push_back(&store);
    else if (mainAnchor(fusion))
      sideStores.push_back(&store);
    else
      epilogues[nullptr].push_back(&store);
  }

  DenseMap<Value, Value> inputHooks;
  for (Anchor anchor : to_vector(fusion.getOps<Anchor>()))
    for (OpOperand &operand : anchor->getOpOperands()) {
      if (!anchor.takesHook(operand))
        continue;
      Value &flat = inputHooks[operand.get()];
      if (!flat) {
        Inliner hook(fusion, widthOf(operand.get()));
        hook.addResult(operand.get());
        Stores own, others;
        for (OpOperand *store : sideStores)
          (hook.covers(store->get()) ? own : others).push_back(store);
        sideStores = others;
        flat = finishWith(hook, own, anchor).getResult(0);
      }
      operand.set(flat);
    }

  for (const Stores &stores : llvm::make_second_range(epilogues)) {
    Inliner hook(fusion, widthOf(stores.front()->get()));
    finishWith(hook, stores, yield);
  }
  for (MapOp map : llvm::reverse(oldMaps))
    if (map->use_empty())
      map.erase();
}

struct FlattenHooks : impl::FlattenHooksBase<FlattenHooks> {
  void runOnOperation() override {
    for (const FusionOp fusion : getOperation().getOps<FusionOp>())
      flatten(fusion);
  }
};

} // namespace
} // namespace mlxcel::dec
