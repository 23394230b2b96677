#include "passes/Fusion.h"

#include "ir/Placement.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mlxcel::dec {

SmallVector<Value> inputsOf(Operation *op) {
  SetVector<Value> inputs;
  op->walk<WalkOrder::PreOrder>([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      if (!op->isAncestor(operand.getParentBlock()->getParentOp()))
        inputs.insert(operand);
  });
  return to_vector(inputs);
}

Value yielded(Value fusionResult) {
  return fusionResult.getDefiningOp<FusionOp>().getBody()->back().getOperand(
      cast<OpResult>(fusionResult).getResultNumber());
}

bool followsAnchor(Value value) {
  Operation *op = value.getDefiningOp();
  return isa<FusionOp>(op->getParentOp()) &&
         (isa<Anchor>(op) || llvm::any_of(inputsOf(op), followsAnchor));
}

static SmallVector<Operation *> inOrder(ArrayRef<Operation *> members) {
  SmallVector<Operation *> sorted(members);
  llvm::sort(sorted, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return sorted;
}

/// The other ops between the members that depend on one. Fails if a member depends on those.
static FailureOr<SetVector<Operation *>> dependentsAmong(ArrayRef<Operation *> sorted) {
  SetVector<Operation *> dependents;
  for (Operation &op :
       llvm::make_range(sorted.front()->getIterator(), ++sorted.back()->getIterator())) {
    const bool isMember = llvm::is_contained(sorted, &op);
    for (const Value input : inputsOf(&op)) {
      const bool fromDependent = dependents.contains(input.getDefiningOp());
      if (isMember && fromDependent)
        return failure();
      if (!isMember && (fromDependent || llvm::is_contained(sorted, input.getDefiningOp())))
        dependents.insert(&op);
    }
  }
  return dependents;
}

Verdict onOneDevice(ArrayRef<Operation *> members) {
  return llvm::all_equal(llvm::map_range(members, isOnHost))
             ? Verdict::yes()
             : Verdict::no("one runs on the CPU and the other on the GPU");
}

Verdict canFuse(ArrayRef<Operation *> members) {
  if (Verdict verdict = onOneDevice(members); !verdict)
    return verdict;
  return succeeded(dependentsAmong(inOrder(members)))
             ? Verdict::yes()
             : Verdict::no("other work must run in between");
}

static bool outlivesKernel(OpResult value) {
  // A skeleton always writes its anchor's result somewhere.
  if (auto anchor = dyn_cast<Anchor>(value.getOwner()); anchor && !isState(value.getType()))
    if (value.use_empty() || !anchor.takesEpilogue())
      return true;
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return !value.getParentBlock()->findAncestorOpInBlock(*user);
  });
}

FusionOp fuse(ArrayRef<Operation *> members) {
  const SmallVector<Operation *> sorted = inOrder(members);
  const SetVector<Operation *> dependents = *dependentsAmong(sorted);
  Block *entry = sorted.back()->getBlock();
  const Block::iterator place = ++sorted.back()->getIterator();

  const bool onHost = isOnHost(sorted.front());
  auto body = std::make_unique<Block>();
  SmallVector<Location> locations;
  for (Operation *member : sorted) {
    locations.push_back(member->getLoc());
    if (auto fusion = dyn_cast<FusionOp>(member)) {
      Block *inner = fusion.getBody();
      fusion->replaceAllUsesWith(inner->back().getOperands());
      body->getOperations().splice(body->end(), inner->getOperations(), inner->begin(),
                                   --inner->end());
      fusion.erase();
    } else {
      member->removeAttr(HostAttribute);
      member->moveBefore(body.get(), body->end());
    }
  }

  SmallVector<Value> results;
  for (Operation &op : *body)
    llvm::append_range(results, llvm::make_filter_range(op.getResults(), outlivesKernel));

  OpBuilder builder(entry->getParent()->getContext());
  builder.setInsertionPoint(entry, place);
  auto fusion =
      FusionOp::create(builder, builder.getFusedLoc(locations), ValueRange(results).getTypes());
  fusion.getRegion().push_back(body.release());
  if (onHost)
    placeOnHost(fusion);
  for (auto [inside, outside] : llvm::zip(results, fusion.getResults()))
    inside.replaceUsesWithIf(outside,
                             [&](OpOperand &use) { return !fusion->isAncestor(use.getOwner()); });
  builder.setInsertionPointToEnd(fusion.getBody());
  YieldOp::create(builder, fusion.getLoc(), results);

  for (Operation *dependent : dependents)
    dependent->moveBefore(entry, place);
  return fusion;
}

void remark(Operation *op, const Twine &action, const Verdict &verdict) {
  emitRemark(op->getLoc(),
             verdict ? action.str() : ("not " + action + ": " + verdict.reason()).str());
}

} // namespace mlxcel::dec
