#include "passes/ranks/PartialSums.h"

#include "passes/Fusion.h"
#include "passes/Origin.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace mlxcel::dec {
namespace {

/// Whether the sum of the map's results over the ranks is its result for the sums of `parts`.
bool isLinearIn(MapOp map, ArrayRef<Value> parts) {
  DenseSet<Value> partial(parts.begin(), parts.end());
  for (Operation &op : map.getBody()->without_terminator()) {
    const auto count =
        llvm::count_if(op.getOperands(), [&](Value each) { return partial.contains(each); });
    if (count == 0)
      continue;
    auto read = dyn_cast<ReadOp>(op);
    const bool isLinear =
        read ? read.getColumns().isIdentity() && widthOf(read.getTensor()) == map.getWidth()
             : (isa<arith::AddFOp, arith::SubFOp>(op) && count == 2) ||
                   (isa<arith::MulFOp>(op) && count == 1);
    if (!isLinear)
      return false;
    partial.insert(op.getResult(0));
  }
  return map.getNumResults() == 1 && partial.contains(map.getBody()->back().getOperand(0));
}

} // namespace

void collect(Value value, int ranks, bool summed) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  const Location scope = NameLoc::get(builder.getStringAttr(scopeOf(value.getLoc())));
  auto op = CollectOp::create(builder, withOpName(scope, "collect"),
                              rowsType(value.getContext(), widthOf(value) * (summed ? 1 : ranks)),
                              value, ranks, summed);
  value.replaceAllUsesExcept(op, op);
}

void collectPartialSums(EntryOp entry, DenseSet<Value> partial, int ranks) {
  for (MapOp map : entry.getOps<MapOp>()) {
    const SmallVector<Value> parts = llvm::filter_to_vector(inputsOf(map), [&](Value input) {
      return partial.contains(input) &&
             llvm::all_of(input.getUsers(), [&](Operation *user) { return map->isAncestor(user); });
    });
    if (!isLinearIn(map, parts))
      continue;
    for (const Value part : parts)
      partial.erase(part);
    partial.insert(map.getResult(0));
  }
  for (const Value value : partial)
    collect(value, ranks, /*summed=*/true);
}

} // namespace mlxcel::dec
