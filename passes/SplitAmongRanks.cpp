// matmul(D, f(matmul(U, x))) -> collect(matmul(D', f(matmul(U', x)))), where U' is some rows of U
// and D' those columns of D. `f` may hold attention and recurrences, which keep some heads. Every
// value shrinks to the columns that this rank needs: see ranks/Demands.h.
#include "ir/IndexMaps.h"
#include "ir/Properties.h"
#include "ir/Scalars.h"
#include "passes/Passes.h"
#include "passes/ranks/Demands.h"
#include "passes/ranks/PartialSums.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mlxcel::dec {

#define GEN_PASS_DEF_SPLITAMONGRANKS
#include "passes/Passes.h.inc"

namespace {

/// As `dec.weight` spells it. Null for the whole.
DenseI64ArrayAttr shareAttribute(const Held &held, MLIRContext *context) {
  if (held.all())
    return {};
  SmallVector<int64_t> share{held.size()};
  for (const unsigned index : held.set_bits())
    if (share.size() > 1 && share.back() == index)
      ++share.back();
    else
      share.append({index, index + 1});
  return DenseI64ArrayAttr::get(context, share);
}

class Narrower {
public:
  Narrower(const Demands &demands, int rank) : demands(demands), rank(rank) {}

  LogicalResult narrow(EntryOp entry, int ranks) {
    DenseSet<Value> partial;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(entry.getOps()))) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<MapOp, MatmulOp, AttentionOp, RecurrenceOp, ParameterOp>(
              [&](auto own) { narrowOwn(own); });
      if (demands.cutInputs.contains(op))
        partial.insert(op->getResult(0));
    }
    for (MatmulOp matmul : llvm::to_vector(entry.getOps<MatmulOp>()))
      if (demands.cutResults.contains(matmul))
        collect(matmul, ranks, /*summed=*/false);
    collectPartialSums(entry, partial, ranks);
    for (WeightOp weight : llvm::to_vector(entry.getOps<WeightOp>()))
      if (weight->use_empty())
        weight.erase();
    return failure(hasFailed);
  }

private:
  /// Among the columns that it had before.
  const Held &held(Value value) const { return demands.columns.at(value)[rank]; }

  static void shrink(Value value, const Held &columns) {
    const auto type = cast<RankedTensorType>(value.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape.back() = columns.count();
    value.setType(type.clone(shape));
  }

  /// Where in what is left of `tensor` the columns `wanted` are. `likely` is tried first.
  AffineExpr placesIn(Value tensor, SmallVector<int64_t> wanted, AffineExpr likely, Operation *op) {
    if (tensor && !held(tensor).all()) {
      const SmallVector<unsigned> left = to_vector(held(tensor).set_bits());
      for (int64_t &column : wanted)
        column = llvm::lower_bound(left, column) - left.begin();
    }
    if (const AffineExpr fitted = fit(wanted, likely))
      return fitted;
    op->emitError("reads columns in too irregular an order to be split among ranks");
    hasFailed = true;
    return likely;
  }

  /// Others may need more of an anchor's input than it does.
  void select(Operation *anchor, Value input, const Held &wanted) {
    if (!input || held(input) == wanted)
      return;
    OpBuilder builder(anchor);
    const Value view =
        MapBuilder::build(builder, anchor->getLoc(), wanted.count(), [&](MapBuilder &map) {
          return map.read(input, placesIn(input, llvm::to_vector_of<int64_t>(wanted.set_bits()),
                                          map.column(), anchor));
        });
    view.getDefiningOp<MapOp>().setLabel("view");
    anchor->replaceUsesOfWith(input, view);
  }

  void selectHeads(Operation *anchor, Value input, const Held &heads) {
    if (input && demands.columns.contains(input)) // Or else it is a view already.
      select(anchor, input, columnsOf(heads, held(input).size() / heads.size()));
  }

  void narrowOwn(ParameterOp parameter) {
    parameter.setShareAttr(shareAttribute(held(parameter), parameter.getContext()));
    shrink(parameter, held(parameter));
  }

  void narrowOwn(MapOp map) {
    const Held &own = held(map.getResult(0));
    if (own.all())
      return;
    shrink(map.getResult(0), own);
    for (Operation &op : *map.getBody()) {
      if (auto past = dyn_cast<PastOp>(op))
        past.getHistory().setType(HistoryType::get(map.getContext(), widthOf(past.getTensor())));
      const auto columns = op.getAttrOfType<AffineMapAttr>("columns");
      if (!columns)
        continue;
      const AffineExpr index = columns.getValue().getResult(0);
      auto access = dyn_cast<ColumnAccess>(op);
      const SmallVector<int64_t> read = llvm::map_to_vector(
          own.set_bits(), [&](unsigned column) { return evaluate(index, column); });
      const AffineExpr fitted = placesIn(access ? access.getAccessed() : Value(), read, index, &op);
      op.setAttr("columns", AffineMapAttr::get(AffineMap::get(1, 0, fitted)));
    }
  }

  void narrowOwn(MatmulOp matmul) {
    const WeightType type = matmul.getWeight().getType();
    const auto cutOr = [&](const auto &cuts, const Held &uncut) {
      return cuts.contains(matmul) ? cuts.at(matmul)[rank] : uncut;
    };
    const Held result = cutOr(demands.cutResults, held(matmul));
    Held matrices(type.getExperts(), true), rows(type.getRows(), true),
        columns(type.getColumns(), true);
    if (matmul.getPerHead()) {
      matrices = headsOf(result, type.getRows());
      selectHeads(matmul, matmul.getInput(), matrices);
    } else {
      const Held input = cutOr(demands.cutInputs, held(matmul.getInput()));
      rows = inAnySlice(result, type.getRows());
      columns = inAnySlice(input, type.getColumns());
      select(matmul, matmul.getInput(), input);
    }
    shrink(matmul, result);

    // Another op may use the matrix whole, as an embedding does that is tied to the head.
    MLIRContext *context = matmul.getContext();
    Operation *whole = matmul.getWeight().getDefiningOp();
    auto weight = cast<WeightOp>(OpBuilder(whole).clone(*whole));
    weight.getResult().setType(WeightType::get(context, rows.count(), columns.count(),
                                               type.getFormat(), matrices.count()));
    weight.setExpertShareAttr(shareAttribute(matrices, context));
    weight.setRowShareAttr(shareAttribute(rows, context));
    weight.setColumnShareAttr(shareAttribute(columns, context));
    matmul.getWeightMutable().assign(weight);
  }

  void narrowOwn(AttentionOp attention) {
    const Held &keyHeads = demands.heads.at(stateNameOf(attention.getCache()))[rank];
    const CacheType was = attention.getCache().getType();
    const auto type = CacheType::get(attention.getContext(), keyHeads.count(), was.getHeadSize(),
                                     was.getFormat(), was.getWindow(), was.getLatent());
    attention.getCache().setType(type);
    attention.getNext().setType(type);
    selectHeads(attention, attention.getKey(), keyHeads);
    selectHeads(attention, attention.getValue(), keyHeads);
    if (const Value result = attention.getResult()) {
      selectHeads(attention, attention.getQuery(), headsOf(held(result), was.getHeadSize()));
      shrink(result, held(result));
    }
  }

  void narrowOwn(RecurrenceOp recurrence) {
    const Held &heads = demands.heads.at(stateNameOf(recurrence.getState()))[rank];
    const RecurrentType was = recurrence.getState().getType();
    const Held keyHeads = keyHeadsOf(heads, held(recurrence.getKey()).size() / was.getKeySize(),
                                     recurrence.getTiled());
    const auto type = RecurrentType::get(recurrence.getContext(), heads.count(), was.getKeySize(),
                                         was.getValueSize());
    recurrence.getState().setType(type);
    recurrence.getNext().setType(type);
    selectHeads(recurrence, recurrence.getQuery(), keyHeads);
    selectHeads(recurrence, recurrence.getKey(), keyHeads);
    selectHeads(recurrence, recurrence.getValue(), heads);
    selectHeads(recurrence, recurrence.getDecay(), heads);
    selectHeads(recurrence, recurrence.getRate(), heads);
    shrink(recurrence.getResult(), held(recurrence.getResult()));
  }

  const Demands &demands;
  const int rank;
  bool hasFailed = false;
};

struct SplitAmongRanks : impl::SplitAmongRanksBase<SplitAmongRanks> {
  using SplitAmongRanksBase::SplitAmongRanksBase;

  void runOnOperation() override {
    if (failed(split(getOperation())))
      signalPassFailure();
  }

  LogicalResult split(ModuleOp module) const {
    if (rank < 0 || rank >= ranks)
      return module.emitError() << "there is no rank " << rank << " among " << ranks;
    const auto isLater = [](Operation *op) {
      return isa<FusionOp, LaunchOp, Decomposable, CollectOp>(op) ? WalkResult::interrupt()
                                                                  : WalkResult::advance();
    };
    if (module.walk(isLater).wasInterrupted())
      return module.emitError("only whole IR that is not yet fused can be split among ranks");

    const Demands demands = findDemands(module, ranks);
    for (const EntryOp entry : module.getOps<EntryOp>())
      if (failed(Narrower(demands, rank).narrow(entry, ranks)))
        return failure();
    setProperty(module, RankProperty, rank);
    setProperty(module, RanksProperty, ranks);
    return success();
  }
};

} // namespace
} // namespace mlxcel::dec
