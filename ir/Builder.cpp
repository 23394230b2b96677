#include "ir/Builder.h"

#include "ir/BuilderContents.h"
#include "ir/Properties.h"
#include "kernels/common/Sampling.h"
#include "runtime/plan/Drafting.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel::ir {

Tensor Builder::Contents::map(StringRef label, int64_t width,
                              function_ref<Scalar(MapBuilder &)> body) {
  if (hookHeads) {
    if (hookHeads % width)
      fail("a hook has {} heads, and cannot take a tensor of {} columns", hookHeads, width);
    MapBuilder scalars(builder, location, hookHeads);
    return handle(body(scalars).value);
  }
  if (width < 1 || width > MaxWidth)
    fail("a tensor has 1 to {} columns, not {}", MaxWidth, width);
  const Value result = MapBuilder::build(builder, location, width, body);
  cast<MapOp>(checked(result.getDefiningOp())).setLabel(label);
  return handle(result);
}

int64_t Tensor::width() const {
  return valueOf(*this).getType().isF32() ? in(*this).hookHeads : widthOf(valueOf(*this));
}

Builder::Builder(IrModule &module, const std::string &entry) {
  OpBuilder builder = OpBuilder::atBlockEnd(module.op().getBody());
  const Location location = NameLoc::get(builder.getStringAttr(entry));
  builder.createBlock(&EntryOp::create(builder, location, entry).getRegion());
  hidden = std::make_unique<Contents>(Contents{*this, module, builder, location});
}

Builder::~Builder() = default;

void Builder::setProperty(const std::string &name, int64_t value) {
  dec::setProperty(hidden->module.op(), name, value);
}

void Builder::setLocation(const std::string &name) {
  hidden->location = NameLoc::get(hidden->builder.getStringAttr(name));
}

Weight Builder::weight(const TensorSlice &slice, const std::string &columnOrder) {
  const std::string format = slice.format.name();
  const auto type =
      hidden->type<WeightType>(slice.rows, slice.columns, StringRef(format), slice.experts);
  auto weight = hidden->handle<Weight>(
      hidden->create<WeightOp>(type, slice.tensor, slice.firstRow, slice.checkpoint,
                               slice.transposed, nullptr, nullptr, nullptr, nullptr));
  if (!columnOrder.empty()) {
    Tensor &order = hidden->columnOrders[{slice.checkpoint, columnOrder}];
    weight.columnOrder = order =
        order ? order : parameter(slice.checkpoint, columnOrder, slice.columns);
  }
  return weight;
}

Tensor Builder::parameter(int checkpoint, const std::string &tensor, int64_t count) {
  return hidden->handle(hidden->create<ParameterOp>(hidden->vector(count), tensor, checkpoint,
                                                    /*integers=*/false, nullptr));
}

Tensor Builder::constant(const std::vector<float> &values) {
  return hidden->handle(
      hidden->create<ConstantOp>(hidden->vector(int64_t(values.size())), ArrayRef(values)));
}

WideIntegers Builder::integerParameter(int checkpoint, const std::string &tensor, int64_t count) {
  return hidden->handle<WideIntegers>(
      hidden->create<ParameterOp>(hidden->vector(kernels::IntegerLimbs * count), tensor, checkpoint,
                                  /*integers=*/true, nullptr));
}

WideIntegers Builder::integerConstant(const std::vector<int64_t> &values) {
  std::vector<float> limbs;
  for (const uint64_t value : values)
    for (int limb = 0; limb < kernels::IntegerLimbs; ++limb)
      limbs.push_back(uint16_t(value >> 16 * limb));
  return {constant(limbs)};
}

Tensor Builder::token() {
  return hidden->map("token", 1, [](MapBuilder &map) { return map.token(); });
}

Tensor Builder::position() {
  return hidden->map("position", 1, [](MapBuilder &map) { return map.position(); });
}

Tensor Builder::context() {
  return hidden->map("context", 1, [](MapBuilder &map) { return map.context(); });
}

Tensor Builder::columnNumbers(int64_t width) {
  return hidden->map("columns", width, [](MapBuilder &map) { return map.index(map.column()); });
}

Tensor Builder::input(const std::string &name, int64_t width) {
  return hidden->handle(hidden->create<InputOp>(hidden->rows(width), name));
}

ChosenIds Builder::inputIds(const std::string &name, int64_t count) {
  return hidden->handle<ChosenIds>(hidden->create<InputOp>(
      hidden->rows(count).cloneWith({}, hidden->builder.getI32Type()), name));
}

void Builder::output(const std::string &name, Tensor value) {
  const bool inOtherBuffer = valueOf(value).getDefiningOp<InputOp>() ||
                             llvm::any_of(valueOf(value).getUsers(), llvm::IsaPred<OutputOp>);
  hidden->create<OutputOp>(name, valueOf(inOtherBuffer ? slice(value, 0, value.width()) : value));
}

void Builder::sample(Tensor logits, bool greedy) {
  output(LogitsBuffer, logits);
  const Value sampler = greedy ? Value() : hidden->sampler();
  hidden->create<SampleOp>(valueOf(logits), sampler, greedy ? Value() : hidden->tokens());
}

void Builder::propose(Tensor scores, Tensor candidates) {
  output(candidates ? DraftScoresBuffer : LogitsBuffer, scores);
  const Value sampler = hidden->sampler(), tokens = hidden->tokens();
  output(DraftProposalsBuffer, hidden->handle(hidden->create<ProposeOp>(
                                   hidden->rows(2 * kernels::Proposal::Count), valueOf(scores),
                                   sampler, tokens, valueOf(candidates))));
}

State Builder::cache(const std::string &name, int64_t kvHeads, int64_t headSize, int64_t window,
                     std::string_view format) {
  return hidden->state(hidden->type<CacheType>(kvHeads, headSize, StringRef(format), window, false),
                       name);
}

State Builder::latentCache(const std::string &name, int64_t width, int64_t window,
                           std::string_view format) {
  return hidden->state(hidden->type<CacheType>(int64_t{1}, width, StringRef(format), window, true),
                       name);
}

State Builder::runKeys(const std::string &name, int64_t size, int64_t span) {
  return hidden->state(hidden->type<RunKeysType>(size, span), name);
}

State Builder::history(const std::string &name, int64_t width) {
  return hidden->state(HistoryType::get(hidden->builder.getContext(), width), name);
}

State Builder::recurrentState(const std::string &name, int64_t heads, int64_t keySize,
                              int64_t valueSize) {
  return hidden->state(hidden->type<RecurrentType>(heads, keySize, valueSize), name);
}

Tensor rope(Tensor x, Tensor frequencies, int64_t distance, int64_t lag, Tensor axes) {
  return in(x).handle(in(x).create<RopeOp>(valueOf(x).getType(), valueOf(x), valueOf(frequencies),
                                           valueOf(axes), distance, lag));
}

Tensor conv1d(Tensor x, Tensor weights, State &history, int64_t dilation) {
  auto op = in(x).create<Conv1dOp>(valueOf(x).getType(), valueOf(history).getType(), valueOf(x),
                                   valueOf(weights), valueOf(history), dilation);
  history = in(x).handle<State>(op.getNext());
  return in(x).handle(op.getResult());
}

static WeightType typeOf(Weight weight) { return cast<WeightType>(valueOf(weight).getType()); }

static int64_t columnsOfTable(Weight table) {
  if (table.columnOrder)
    fail("{}: an embedding cannot have a g_idx",
         valueOf(table).getDefiningOp<WeightOp>().getName().str());
  return typeOf(table).getColumns();
}

Tensor gather(Weight table) { return gather(table, {}); }

Tensor gather(Weight table, ChosenIds ids) {
  const int64_t width = columnsOfTable(table) * (ids ? widthOf(valueOf(ids)) : 1);
  return in(table).handle(
      in(table).create<GatherOp>(in(table).rows(width), valueOf(table), valueOf(ids)));
}

Tensor hashGather(Weight table, Tensor tokens, const Hashes &hashes) {
  const int64_t heads = widthOf(valueOf(hashes.sizes)) / kernels::IntegerLimbs;
  return in(table).handle(in(table).create<HashGatherOp>(
      in(table).rows(heads * columnsOfTable(table)), valueOf(table), valueOf(tokens),
      valueOf(hashes.multipliers), valueOf(hashes.sizes), valueOf(hashes.offsets)));
}

static Tensor inOrderOf(Weight weight, Tensor x) {
  if (!weight.columnOrder)
    return x;
  Tensor &permuted = in(x).permutedInputs[{x.value, weight.columnOrder.value}];
  return permuted = permuted ? permuted : permute(x, weight.columnOrder);
}

Tensor matmulPerHead(Weight matrices, Tensor x) {
  const int64_t width = typeOf(matrices).getExperts() * typeOf(matrices).getRows();
  return in(x).handle(in(x).create<MatmulOp>(in(x).rows(width), valueOf(matrices),
                                             valueOf(inOrderOf(matrices, x)), Value(),
                                             /*summed=*/false, /*per_head=*/true));
}

static Tensor matmul(Weight weight, ChosenIds ids, Tensor x, bool summed) {
  x = inOrderOf(weight, x);
  const int64_t width = typeOf(weight).getRows() * (ids && !summed ? widthOf(valueOf(ids)) : 1);
  return in(x).handle(
      in(x).create<MatmulOp>(in(x).rows(width), valueOf(weight), valueOf(x), valueOf(ids), summed));
}

Tensor matmul(Weight weight, Tensor x) { return matmul(weight, {}, x, false); }
Tensor matmulEach(Weight experts, ChosenIds ids, Tensor x) {
  return matmul(experts, ids, x, false);
}
Tensor matmulSummed(Weight experts, ChosenIds ids, Tensor x) {
  return matmul(experts, ids, x, true);
}

Tensor extendHead(Tensor logits, Weight head, Tensor x) {
  x = inOrderOf(head, x);
  return in(x).handle(in(x).create<ExtendHeadOp>(in(x).rows(typeOf(head).getRows()),
                                                 valueOf(logits), valueOf(head), valueOf(x),
                                                 in(x).tokens()));
}

TopK topK(Tensor x, int64_t count, bool softmax) {
  const RankedTensorType values = in(x).rows(std::max<int64_t>(count, 0));
  auto op = in(x).create<TopKOp>(values.cloneWith({}, in(x).builder.getI32Type()), values,
                                 valueOf(x), softmax);
  return {in(x).handle<ChosenIds>(op.getIds()), in(x).handle(op.getValues())};
}

Tensor recurrence(const Recurrence &inputs, State &state) {
  auto op = in(state).create<RecurrenceOp>(
      valueOf(inputs.value).getType(), valueOf(state).getType(), valueOf(state),
      valueOf(inputs.query), valueOf(inputs.key), valueOf(inputs.value), valueOf(inputs.decay),
      valueOf(inputs.rate), inputs.tiledHeads);
  state = in(state).handle<State>(op.getNext());
  return in(state).handle(op.getResult());
}

} // namespace mlxcel::ir
