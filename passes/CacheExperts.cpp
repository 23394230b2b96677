#include "passes/CacheExperts.h"

#include "ir/IndexMaps.h"
#include "ir/Placement.h"
#include "ir/Scalars.h"
#include "passes/Fusion.h"
#include "passes/Origin.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace mlxcel::dec {
namespace {

using Ops = llvm::SmallPtrSet<Operation *, 16>;

Operation *inEntry(Operation *op) {
  return op->getParentOfType<EntryOp>().getBody()->findAncestorOpInBlock(*op);
}

/// Whether each of the map's `slices` reads only that slice of `tensor`.
bool keepsSlices(MapOp map, Value tensor, int64_t slices) {
  const int64_t own = map.getWidth() / slices, theirs = widthOf(tensor) / slices;
  if (map.getWidth() % slices || (map.getSpan() && own % map.getSpan()))
    return false;
  return llvm::all_of(map.getOps<ColumnAccess>(), [&](ColumnAccess access) {
    const AffineExpr index = access.getIndexMap();
    return access.getAccessed() != tensor ||
           (index && llvm::all_of(llvm::seq(map.getWidth()), [&](int64_t column) {
              return evaluate(index, column) / theirs == column / own;
            }));
  });
}

/// Adds the ops between a value with a slice for each chosen expert and the matmuls that sum those.
bool followSlices(Value value, Value ids, Ops &ops) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (auto matmul = dyn_cast<MatmulOp>(user))
      return matmul.getIds() == ids && matmul.getSummed();
    auto map = dyn_cast<MapOp>(inEntry(user));
    return map && map.getNumResults() == 1 && needsOnlyItsInputs(map) &&
           keepsSlices(map, value, widthOf(ids)) &&
           (!ops.insert(map).second || followSlices(map.getResult(0), ids, ops));
  });
}

/// Such as those that spread the routing weights. Each side works them out for itself.
void addMapsThatOnlyFeed(Ops &ops, Block &entry) {
  for (Operation &op : llvm::reverse(entry))
    if (auto map = dyn_cast<MapOp>(op);
        map && needsOnlyItsInputs(map) && !op.use_empty() &&
        llvm::all_of(op.getUsers(), [&](Operation *user) { return ops.contains(inEntry(user)); }))
      ops.insert(map);
}

void addUp(MatmulOp cached, MatmulOp missed) {
  OpBuilder builder(cached.getContext());
  builder.setInsertionPointAfter(cached);
  const Location scope = NameLoc::get(builder.getStringAttr(scopeOf(cached.getLoc())));
  const Value sum =
      MapBuilder::build(builder, withOpName(scope, "add"), widthOf(cached), [&](MapBuilder &map) {
        const Scalar own = map.read(cached);
        return own + map.read(missed);
      });
  auto map = sum.getDefiningOp<MapOp>();
  map.setLabel("add");
  cached->replaceUsesWithIf(ValueRange(sum),
                            [&](OpOperand &use) { return !map->isAncestor(use.getOwner()); });
}

} // namespace

bool needsOnlyItsInputs(MapOp map) {
  return llvm::none_of(map.getOps(),
                       llvm::IsaPred<PastOp, EarlierOp, TokenOp, PositionOp, ContextOp>);
}

LogicalResult cacheExperts(ArrayRef<MatmulOp> layer, StringRef table) {
  MatmulOp first = layer.front();
  const Value ids = first.getIds();
  Block &entry = *first->getBlock();
  Ops ops(layer.begin(), layer.end());
  for (MatmulOp matmul : layer)
    if (!matmul.getSummed() && !followSlices(matmul, ids, ops))
      return failure();
  addMapsThatOnlyFeed(ops, entry);

  OpBuilder builder(first);
  const Location scope = NameLoc::get(builder.getStringAttr(scopeOf(first.getLoc())));
  const auto tableType =
      ExpertTableType::get(builder.getContext(), first.getWeight().getType().getExperts());
  auto found =
      FindCachedOp::create(builder, withOpName(scope, "find_cached"), ids.getType(), ids.getType(),
                           ids, ExpertTableOp::create(builder, scope, tableType, table));

  IRMapping onHost;
  for (Operation &op : entry)
    if (ops.contains(&op))
      placeOnHost(OpBuilder(&op).clone(op, onHost));
  for (MatmulOp cached : layer) {
    auto missed = cast<MatmulOp>(onHost.lookup(cached.getOperation()));
    missed.setPartial(true);
    missed.getIdsMutable().assign(found.getMissed());
    Operation *whole = cached.getWeight().getDefiningOp();
    auto weight = cast<WeightOp>(OpBuilder(whole).clone(*whole));
    weight.setCachedIn(table);
    cached.setPartial(true);
    cached.getIdsMutable().assign(found.getPlaces());
    cached.getWeightMutable().assign(weight);
    if (cached.getSummed())
      addUp(cached, missed);
  }
  return success();
}

} // namespace mlxcel::dec
