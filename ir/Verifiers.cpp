// What makes each op valid, and which reductions each anchor's blocks can run.
#include "ir/Builder.h"
#include "ir/Dec.h"
#include "ir/Hooks.h"
#include "ir/IndexMaps.h"
#include "ir/Shares.h"
#include "kernels/common/RunCandidates.h"
#include "kernels/common/Sampling.h"
#include "kernels/common/Slabs.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mlxcel::dec {

static LogicalResult expectWidth(Operation *op, StringRef what, Value tensor, int64_t width) {
  if (widthOf(tensor) == width)
    return success();
  return op->emitOpError() << what << ": expected " << width << " columns, found "
                           << widthOf(tensor);
}

static LogicalResult expectDivides(Operation *op, StringRef what, int64_t size, int64_t width) {
  if (size > 0 && width % size == 0)
    return success();
  return op->emitOpError() << what << " " << size << " does not divide " << width << " columns";
}

static LogicalResult expectYield(Operation *op, TypeRange types) {
  Block &body = op->getRegion(0).front();
  if (!body.empty() && isa<YieldOp>(body.back()) && body.back().getOperandTypes() == types)
    return success();
  return op->emitOpError("must end by yielding one value for each result, of its type");
}

static bool isScalar(Type type) { return type.isF32() || type.isInteger(1) || type.isInteger(32); }

/// Generated code computes columns in unsigned arithmetic, so no part of a map may be negative.
static bool isUnsigned(AffineExpr map) {
  if (auto constant = dyn_cast<AffineConstantExpr>(map))
    return constant.getValue() >= 0 && constant.getValue() <= MaxWidth;
  auto binary = dyn_cast<AffineBinaryOpExpr>(map);
  if (!binary)
    return true;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (map.getKind() != AffineExprKind::Add && (!factor || factor.getValue() == 0))
    return false;
  return map.getKind() != AffineExprKind::CeilDiv && isUnsigned(binary.getLHS()) &&
         isUnsigned(binary.getRHS());
}

static LogicalResult verifyColumns(Operation *op, AffineMap columns, int64_t limit) {
  if (columns.getNumDims() != 1 || columns.getNumSymbols() || columns.getNumResults() != 1 ||
      !isUnsigned(columns.getResult(0)))
    return op->emitOpError("needs one index of one column, from +, *, mod and floordiv with "
                           "positive constants");
  auto map = dyn_cast<MapOp>(op->getParentOp());
  const int64_t width = map ? map.getWidth() : cast<AttentionOp>(op->getParentOp()).getHeads();
  for (int64_t column = columns.isIdentity() ? width - 1 : 0; column < width; ++column)
    if (const int64_t read = evaluate(columns.getResult(0), column); read < 0 || read >= limit)
      return op->emitOpError() << "reads column " << read << " of " << limit;
  return success();
}

LogicalResult EntryOp::verify() {
  for (Operation &op : *getBody())
    if (op.getDialect() != (*this)->getDialect())
      return op.emitOpError("can only be inside a map");
  llvm::StringSet<> names;
  for (InputOp input : getOps<InputOp>())
    names.insert(input.getName());
  llvm::SmallDenseSet<Value> given;
  for (OutputOp output : getOps<OutputOp>()) {
    if (!names.insert(output.getName()).second)
      return output.emitOpError() << "writes '" << output.getName() << "', which is in use";
    if (output.getValue().getDefiningOp<InputOp>() || !given.insert(output.getValue()).second)
      return output.emitOpError("needs a value that is in no other buffer");
  }
  return success();
}

static LogicalResult verifyShare(Operation *op, std::optional<ArrayRef<int64_t>> share,
                                 int64_t count) {
  if (shareOf(share).isValidFor(count))
    return success();
  return op->emitOpError() << "needs a share whose runs are in order, and hold " << count;
}

LogicalResult WeightOp::verify() {
  if (getTransposed() && !Format::parse(getType().getFormat())->isFloat())
    return emitOpError("can be transposed only into floats");
  const WeightType type = getType();
  const Share columns = shareOf(getColumnShare());
  const int64_t unit = columnUnitOf(*Format::parse(type.getFormat()));
  if (!llvm::all_of(columns.bounds, [&](int64_t bound) { return bound % unit == 0; }))
    return emitOpError() << "can share its columns only in blocks of " << unit;
  return success(succeeded(verifyShare(*this, getExpertShare(), type.getExperts())) &&
                 succeeded(verifyShare(*this, getRowShare(), type.getRows())) &&
                 succeeded(verifyShare(*this, getColumnShare(), type.getColumns())));
}

LogicalResult ParameterOp::verify() { return verifyShare(*this, getShare(), widthOf(getResult())); }

LogicalResult ConstantOp::verify() {
  return expectWidth(*this, "result", getResult(), int64_t(getValues().size()));
}

LogicalResult FusionOp::verify() { return expectYield(*this, getResultTypes()); }

LogicalResult KernelOp::verifyRegions() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()))
    return emitOpError("must end with a yield");
  return verifyHooks(*this);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError() << "names no kernel: " << getKernelAttr();
  if (kernel.getBody()->getArgumentTypes() != getOperandTypes() ||
      kernel.getBody()->back().getOperandTypes() != getResultTypes())
    return emitOpError() << "has other types than " << getKernelAttr();
  return success();
}

int64_t MapOp::getWidth() { return widthOf(getResult(0)); }

int64_t MapOp::getSpan() {
  auto reductions = getOps<ReduceOp>();
  return reductions.empty() ? 0 : int64_t((*reductions.begin()).getSpan());
}

LogicalResult MapOp::verifyRegions() {
  for (ReduceOp reduce : getOps<ReduceOp>())
    if (int64_t(reduce.getSpan()) != getSpan())
      return reduce.emitOpError("must have the same span as the map's other reductions");
  for (Operation &op : *getBody())
    if (!llvm::all_of(op.getResultTypes(), isScalar))
      return op.emitOpError("in a map must give f32, i32 or i1");
  return expectYield(*this, SmallVector<Type>(getNumResults(), Float32Type::get(getContext())));
}

LogicalResult MapOp::verify() {
  if (getNumResults() == 0 || !llvm::all_equal(getResultTypes()))
    return emitOpError("needs one or more results of one width");
  return success();
}

LogicalResult ReadOp::verify() { return verifyColumns(*this, getColumns(), widthOf(getTensor())); }
LogicalResult IndexOp::verify() { return verifyColumns(*this, getColumns(), MaxWidth); }

LogicalResult PastOp::verify() {
  if (getLag() < 1 || getLag() > kernels::MaxLag)
    return emitOpError() << "lag must be from 1 to " << kernels::MaxLag;
  return success(
      succeeded(expectWidth(*this, "input", getTensor(), getHistory().getType().getWidth())) &&
      succeeded(verifyColumns(*this, getColumns(), widthOf(getTensor()))));
}

LogicalResult EarlierOp::verify() {
  if (getLag() < 1 || getLag() >= kernels::MaxStepRows)
    return emitOpError() << "lag must be from 1 to " << kernels::MaxStepRows - 1;
  return verifyColumns(*this, getColumns(), widthOf(getTensor()));
}

LogicalResult ReduceOp::verify() {
  return expectDivides(*this, "span", int64_t(getSpan()),
                       (*this)->getParentOfType<MapOp>().getWidth());
}

LogicalResult RmsNormOp::verify() {
  return expectDivides(*this, "span", int64_t(getSpan()), widthOf(getInput()));
}

LogicalResult RopeOp::verify() {
  const int64_t head = widthOf(getFrequencies());
  if (getDistance() < 1 || getDistance() > uint64_t(head / 2))
    return emitOpError() << "distance " << getDistance() << " does not fit a head of " << head;
  if (getAxes() && failed(expectWidth(*this, "axes", getAxes(), head)))
    return failure();
  return expectDivides(*this, "head size", head, widthOf(getInput()));
}

LogicalResult Conv1dOp::verify() {
  const int64_t channels = widthOf(getInput()), taps = widthOf(getWeights()) / channels;
  const auto most = int64_t(kernels::MaxLag / getDilation() + 1);
  if (taps * channels != widthOf(getWeights()) || taps > most)
    return emitOpError() << "needs 1 to " << most << " weights a channel";
  return expectWidth(*this, "input", getInput(), getHistory().getType().getWidth());
}

LogicalResult GatherOp::verify() {
  if (getTable().getType().getExperts() != 1)
    return emitOpError("needs a single matrix");
  if (getTable().getType().getRows() > MaxWidth)
    return emitOpError() << "takes a table of up to " << MaxWidth << " rows";
  return expectWidth(*this, "result", getResult(),
                     getTable().getType().getColumns() * (getIds() ? widthOf(getIds()) : 1));
}

LogicalResult ExtendHeadOp::verify() {
  const WeightType table = getTable().getType();
  if (table.getExperts() != 1)
    return emitOpError("needs a single matrix");
  if (widthOf(getLogits()) > table.getRows())
    return emitOpError() << "cannot extend " << widthOf(getLogits()) << " logits to "
                         << table.getRows();
  return success(succeeded(expectWidth(*this, "input", getInput(), table.getColumns())) &&
                 succeeded(expectWidth(*this, "result", getResult(), table.getRows())));
}

LogicalResult ProposeOp::verify() {
  if (getCandidates() &&
      failed(expectWidth(*this, "candidates", getCandidates(), widthOf(getScores()))))
    return failure();
  return expectWidth(*this, "result", getResult(), 2 * kernels::Proposal::Count);
}

int64_t HashGatherOp::getHeads() { return widthOf(getSizes()) / kernels::IntegerLimbs; }

LogicalResult HashGatherOp::verify() {
  const WeightType table = getTable().getType();
  const int64_t tokens = widthOf(getTokens()), heads = getHeads();
  if (table.getExperts() != 1)
    return emitOpError("needs a single matrix");
  if (tokens < 2 || heads == 0 || heads % (tokens - 1))
    return emitOpError() << "cannot share " << heads << " heads among the hashes of 2 to " << tokens
                         << " tokens";
  return success(
      succeeded(
          expectWidth(*this, "multipliers", getMultipliers(), kernels::IntegerLimbs * tokens)) &&
      succeeded(expectWidth(*this, "offsets", getOffsets(), kernels::IntegerLimbs * heads)) &&
      succeeded(expectWidth(*this, "result", getResult(), heads * table.getColumns())));
}

static LogicalResult verifyPerHead(MatmulOp op) {
  const WeightType weight = op.getWeight().getType();
  if (op.getIds() || op.getSummed() || op.getPartial())
    return op.emitOpError("cannot be both per head and routed");
  if (weight.getRows() % kernels::HeadRowsUnit)
    return op.emitOpError() << "needs a multiple of " << kernels::HeadRowsUnit
                            << " rows for each head, found " << weight.getRows();
  const int64_t heads = weight.getExperts();
  return success(succeeded(expectWidth(op, "input", op.getInput(), heads * weight.getColumns())) &&
                 succeeded(expectWidth(op, "result", op.getResult(), heads * weight.getRows())));
}

LogicalResult MatmulOp::verify() {
  if (getPerHead())
    return verifyPerHead(*this);
  const WeightType weight = getWeight().getType();
  if (!getIds() && (weight.getExperts() != 1 || getSummed() || getPartial()))
    return emitOpError("needs the ids of the chosen experts");
  if (auto topK = getIds() ? getIds().getDefiningOp<TopKOp>() : nullptr) {
    if (failed(expectWidth(*this, "router", topK.getInput(), weight.getExperts())))
      return failure();
    if (weight.getExperts() > WidestNarrowTopK)
      return emitOpError() << "takes a router of up to " << WidestNarrowTopK << " experts";
  }
  const int64_t chosen = getIds() ? widthOf(getIds()) : 1;
  return success(succeeded(expectWidth(*this, "input", getInput(),
                                       weight.getColumns() * (getSummed() ? chosen : 1))) &&
                 succeeded(expectWidth(*this, "result", getResult(),
                                       weight.getRows() * (getSummed() ? 1 : chosen))));
}

bool MatmulOp::canReduce(OpOperand &operand, int64_t span) {
  constexpr int64_t ThreadColumns = 4, WarpColumns = 128;
  return span == widthOf(operand.get()) ||
         (llvm::isPowerOf2_64(span) && span >= ThreadColumns && span <= WarpColumns);
}

LogicalResult TopKOp::verify() {
  constexpr int64_t MaxCandidates = 1 << 20;
  if (widthOf(getIds()) > std::min(ir::MostChosen, widthOf(getInput())) ||
      widthOf(getInput()) > MaxCandidates)
    return emitOpError() << "cannot choose " << widthOf(getIds()) << " of " << widthOf(getInput())
                         << "; the limit is " << ir::MostChosen << " of " << MaxCandidates;
  return expectWidth(*this, "values", getValues(), widthOf(getIds()));
}

bool TopKOp::canReduce(OpOperand &operand, int64_t span) {
  return span == widthOf(operand.get()) && span <= WidestNarrowTopK;
}

LogicalResult CollectOp::verify() {
  return expectWidth(*this, "result", getResult(),
                     widthOf(getInput()) * (getSummed() ? 1 : int64_t(getRanks())));
}

LogicalResult TopRunsOp::verify() {
  const int64_t size = getKeys().getType().getSize();
  if (widthOf(getIds()) > kernels::RunCandidates::MostChosen)
    return emitOpError() << "cannot choose " << widthOf(getIds()) << " runs; the limit is "
                         << kernels::RunCandidates::MostChosen;
  return success(succeeded(expectWidth(*this, "key", getKey(), size)) &&
                 succeeded(expectDivides(*this, "key size", size, widthOf(getQuery()))));
}

bool TopRunsOp::canReduce(OpOperand &, int64_t span) {
  return span == getKeys().getType().getSize();
}

static LogicalResult verifyRuns(AttentionOp op) {
  if (!op.getQuery() || op.getCache().getType().getWindow() || !op.getScore().empty() ||
      !op.getMask().empty())
    return op.emitOpError("with runs needs a query, and takes no window, score or mask");
  if (!kernels::isRunSpan(int64_t(op.getSpan())))
    return op.emitOpError() << "needs runs that divide " << kernels::CacheBlock << " positions";
  if (auto choice = op.getRuns().getDefiningOp<TopRunsOp>();
      choice && choice.getKeys().getType().getSpan() != int64_t(op.getSpan()))
    return op.emitOpError("has runs of another span than those that were chosen");
  return success();
}

LogicalResult AttentionOp::verify() {
  if (getRuns() && failed(verifyRuns(*this)))
    return failure();
  const CacheType cache = getCache().getType();
  const int64_t kvWidth = cache.getHeads() * cache.getHeadSize();
  if (cache.getLatent() && getValue())
    return emitOpError("takes no value for a latent cache");
  if ((!cache.getLatent() && bool(getKey()) != bool(getValue())) ||
      bool(getQuery()) != bool(getResult()) || (!getKey() && !getQuery()))
    return emitOpError("needs a query with a result, a key with a value, or both");
  if ((getKey() && failed(expectWidth(*this, "key", getKey(), kvWidth))) ||
      (getValue() && failed(expectWidth(*this, "value", getValue(), kvWidth))))
    return failure();
  if (!getQuery())
    return getSinks() || !getScore().empty() || !getMask().empty()
               ? emitOpError("needs a query for its sinks, score or mask")
               : success();
  return success(succeeded(expectDivides(*this, "key width", kvWidth, widthOf(getQuery()))) &&
                 succeeded(expectWidth(*this, "result", getResult(), widthOf(getQuery()))) &&
                 (!getSinks() || succeeded(expectWidth(*this, "sinks", getSinks(), getHeads()))));
}

static LogicalResult verifyPairHook(AttentionOp attention, StringRef name, Region &region,
                                    ArrayRef<Type> arguments, Type result) {
  if (region.empty())
    return success();
  Block &body = region.front();
  if (body.getArgumentTypes() != arguments)
    return attention.emitOpError() << "needs a " << name << " whose arguments are " << arguments;
  if (!isa<YieldOp>(body.back()) || body.back().getOperandTypes() != ArrayRef(result))
    return attention.emitOpError() << "needs a " << name << " that yields one " << result;
  for (Operation &op : body.without_terminator()) {
    auto read = dyn_cast<ReadOp>(op);
    if (read ? !isVector(read.getTensor().getType()) : op.getDialect() == attention->getDialect())
      return op.emitOpError() << "cannot be in a " << name
                              << ", which reads only parameters and constants";
    if (!llvm::all_of(op.getResultTypes(), isScalar))
      return op.emitOpError() << "in a " << name << " must give f32, i32 or i1";
  }
  return success();
}

LogicalResult AttentionOp::verifyRegions() {
  Builder types(getContext());
  const Type f32 = types.getF32Type(), i32 = types.getI32Type();
  return success(
      succeeded(verifyPairHook(*this, "score", getScore(), {i32, i32, i32, f32}, f32)) &&
      succeeded(verifyPairHook(*this, "mask", getMask(), {i32, i32, i32}, types.getI1Type())));
}

int64_t AttentionOp::getHeads() {
  const CacheType cache = getCache().getType();
  return getQuery() ? widthOf(getQuery()) / cache.getHeadSize() : cache.getHeads();
}

bool AttentionOp::canReduce(OpOperand &, int64_t span) {
  return span == getCache().getType().getHeadSize();
}

LogicalResult RecurrenceOp::verify() {
  const RecurrentType state = getState().getType();
  const int64_t heads = state.getHeads();
  if (failed(expectDivides(*this, "key size", state.getKeySize(), widthOf(getKey()))))
    return failure();
  if (const int64_t keyHeads = widthOf(getKey()) / state.getKeySize(); heads % keyHeads)
    return emitOpError() << keyHeads << " key heads do not divide " << heads << " value heads";
  return success(succeeded(expectWidth(*this, "value", getValue(), heads * state.getValueSize())) &&
                 succeeded(expectWidth(*this, "decay", getDecay(), heads)) &&
                 (!getRate() || succeeded(expectWidth(*this, "rate", getRate(), heads))));
}

bool RecurrenceOp::canReduce(OpOperand &operand, int64_t span) {
  return (&operand == &getQueryMutable() || &operand == &getKeyMutable()) &&
         span == getState().getType().getKeySize();
}

} // namespace mlxcel::dec
