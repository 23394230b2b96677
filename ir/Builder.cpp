#include "ir/Builder.h"

#include "ir/BuilderContents.h"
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
  const ModuleOp module = hidden->module.op();
  NamedAttrList properties(module->getAttrOfType<DictionaryAttr>(PropertiesAttribute));
  properties.set(name, hidden->builder.getI64IntegerAttr(value));
  module->setAttr(PropertiesAttribute, properties.getDictionary(module->getContext()));
}

void Builder::setLocation(const std::string &name) {
  hidden->location = NameLoc::get(hidden->builder.getStringAttr(name));
}

Weight Builder::weight(const TensorSlice &slice, const std::string &columnOrder) {
  const std::string format = slice.format.name();
  const auto type =
      hidden->type<WeightType>(slice.rows, slice.columns, StringRef(format), slice.experts);
  auto weight = hidden->handle<Weight>(hidden->create<WeightOp>(
      type, slice.tensor, slice.firstRow, slice.checkpoint, slice.transposed));
  if (!columnOrder.empty()) {
    Tensor &order = hidden->columnOrders[{slice.checkpoint, columnOrder}];
    weight.columnOrder = order =
        order ? order : parameter(slice.checkpoint, columnOrder, slice.columns);
  }
  return weight;
}

Tensor Builder::parameter(int checkpoint, const std::string &tensor, int64_t count) {
  return hidden->handle(hidden->create<ParameterOp>(hidden->vector(count), tensor, checkpoint));
}

Tensor Builder::constant(const std::vector<float> &values) {
  return hidden->handle(
      hidden->create<ConstantOp>(hidden->vector(int64_t(values.size())), ArrayRef(values)));
}

WideIntegers Builder::integerParameter(int checkpoint, const std::string &tensor, int64_t count) {
  return hidden->handle<WideIntegers>(hidden->create<ParameterOp>(
      hidden->vector(kernels::IntegerLimbs * count), tensor, checkpoint, /*integers=*/true));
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

static Tensor unary(StringRef label, Tensor x, function_ref<Scalar(Scalar)> body) {
  return in(x).map(label, x.width(), [&](MapBuilder &map) { return body(map.read(valueOf(x))); });
}

static Tensor binary(StringRef label, StringRef op, Tensor a, Tensor b) {
  const int64_t width = std::max(a.width(), b.width());
  if (width % a.width() || width % b.width())
    fail("cannot combine tensors of {} and {} columns", a.width(), b.width());
  return in(a).map(label, width, [&](MapBuilder &map) {
    const Scalar left = map.read(valueOf(a));
    return apply(op, left, map.read(valueOf(b)));
  });
}

static Tensor view(Tensor x, int64_t width, function_ref<AffineExpr(AffineExpr)> index) {
  if (in(x).hookHeads && !isVector(valueOf(x).getType()))
    fail("a hook can take a view only of a parameter or a constant");
  return in(x).map("view", width,
                   [&](MapBuilder &map) { return map.read(valueOf(x), index(map.column())); });
}

static Scalar onePlusExpOfMinus(Scalar x) { return apply("math.exp", -x) + 1.0F; }

Tensor operator+(Tensor a, Tensor b) { return binary("add", "arith.addf", a, b); }
Tensor operator-(Tensor a, Tensor b) { return binary("subtract", "arith.subf", a, b); }
Tensor operator*(Tensor a, Tensor b) { return binary("multiply", "arith.mulf", a, b); }
Tensor operator/(Tensor a, Tensor b) { return binary("divide", "arith.divf", a, b); }

Tensor operator+(Tensor a, float b) {
  return unary("add", a, [&](Scalar x) { return x + b; });
}

Tensor operator*(Tensor a, float b) {
  return b == 1 ? a : unary("scale", a, [&](Scalar x) { return x * b; });
}

Tensor operator-(Tensor a) {
  return unary("negate", a, [](Scalar x) { return -x; });
}

Tensor exp(Tensor x) {
  return unary("exp", x, [](Scalar x) { return apply("math.exp", x); });
}

Tensor log1p(Tensor x) {
  return unary("log1p", x, [](Scalar x) { return apply("math.log1p", x); });
}

Tensor tanh(Tensor x) {
  return unary("tanh", x, [](Scalar x) { return apply("math.tanh", x); });
}

Tensor sigmoid(Tensor x) {
  return unary("sigmoid", x, [](Scalar x) {
    const Scalar divisor = onePlusExpOfMinus(x);
    return x.builder.constant(1) / divisor;
  });
}

Tensor silu(Tensor x) {
  return unary("silu", x, [](Scalar x) { return x / onePlusExpOfMinus(x); });
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
Tensor geluTanh(Tensor x) {
  return unary("gelu", x, [](Scalar x) {
    return x / onePlusExpOfMinus(x * (x * x * (1.5957691216F * 0.044715F) + 1.5957691216F));
  });
}

Tensor reluSquared(Tensor x) {
  return unary("relu_squared", x, [](Scalar x) {
    const Scalar positive = apply("arith.maxnumf", x, x.builder.constant(0));
    return positive * positive;
  });
}

Tensor signedSqrt(Tensor x, float least) {
  return unary("signed_sqrt", x, [&](Scalar x) {
    MapBuilder &map = x.builder;
    const Scalar size = apply("arith.maxnumf", apply("math.absf", x), map.constant(least));
    const Scalar root = size * apply("math.rsqrt", size), zero = map.constant(0);
    const Scalar negative = -root, unlessNegative = map.selectLess(zero, x, root, zero);
    return map.selectLess(x, zero, negative, unlessNegative);
  });
}

Tensor truncate(Tensor x) {
  return unary("truncate", x, [](Scalar x) { return x.builder.truncate(x); });
}

Tensor softplus(Tensor x) {
  return unary("softplus", x, [](Scalar x) {
    const Scalar tail = apply("math.log1p", apply("math.exp", -apply("math.absf", x)));
    return apply("arith.maxnumf", x, x.builder.constant(0)) + tail;
  });
}

Tensor clamp(Tensor x, float low, float high) {
  return unary("clamp", x, [&](Scalar x) {
    const Scalar raised = apply("arith.maxnumf", x, x.builder.constant(low));
    return apply("arith.minnumf", raised, x.builder.constant(high));
  });
}

Tensor slice(Tensor x, int64_t first, int64_t width) {
  return view(x, width, [&](AffineExpr column) { return column + first; });
}

Tensor sliceEach(Tensor x, int64_t stride, int64_t first, int64_t width) {
  if (stride < 1 || width < 1 || x.width() % stride || first + width > stride)
    fail("cannot take {} columns at {} of each {} in {}", width, first, stride, x.width());
  return view(x, x.width() / stride * width, [&](AffineExpr column) {
    return column.floorDiv(width) * stride + column % width + first;
  });
}

Tensor repeatEach(Tensor x, int64_t times, int64_t span) {
  return view(x, x.width() * times, [&](AffineExpr column) {
    return column.floorDiv(times * span) * span + column % span;
  });
}

Tensor tile(Tensor x, int64_t times) {
  return view(x, x.width() * times, [&](AffineExpr column) { return column % x.width(); });
}

Tensor concat(const std::vector<Tensor> &parts, int64_t runs) {
  if (parts.empty())
    fail("there are no tensors to join");
  int64_t width = 0;
  for (const Tensor part : parts) {
    if (runs < 1 || part.width() % runs)
      fail("cannot cut {} columns into {} runs", part.width(), runs);
    width += part.width();
  }
  return in(parts[0]).map("concat", width, [&](MapBuilder &map) {
    const AffineExpr inRun = runs == 1 ? map.column() : map.column() % (width / runs);
    // Every part is read at every column, so its index wraps to stay within its run.
    const auto read = [&](Tensor part, int64_t first) {
      const int64_t own = part.width() / runs;
      const AffineExpr wrapped = (inRun + (own - first % own) % own) % own;
      return map.read(valueOf(part),
                      runs == 1 ? wrapped : map.column().floorDiv(width / runs) * own + wrapped);
    };
    const Scalar column = map.index(inRun);
    Value joined = (runs == 1 ? map.read(valueOf(parts[0])) : read(parts[0], 0)).value;
    int64_t first = parts[0].width() / runs;
    for (const Tensor part : llvm::drop_begin(parts)) {
      const Scalar next = read(part, first);
      joined = map.selectLess(column, map.constant(float(first)), {map, joined}, next).value;
      first += part.width() / runs;
    }
    return Scalar{map, joined};
  });
}

static Tensor lookUpRuns(Tensor values, Handle ids, int64_t width) {
  return in(ids).map("lookup", widthOf(valueOf(ids)) * width, [&](MapBuilder &map) {
    const Scalar given = map.read(valueOf(ids), map.column().floorDiv(width));
    const Scalar id = given.value.getType().isF32() ? map.toId(given) : given;
    if (width == 1)
      return map.lookup(valueOf(values), id);
    return map.lookup(valueOf(values), id, width, map.toId(map.index(map.column() % width)));
  });
}

Tensor lookup(Tensor values, ChosenIds ids, int64_t width) {
  return lookUpRuns(values, ids, width);
}

Tensor lookup(Tensor values, Tensor ids, int64_t width) { return lookUpRuns(values, ids, width); }

Tensor toFloat(ChosenIds ids) {
  return in(ids).map("to_float", widthOf(valueOf(ids)), [&](MapBuilder &map) {
    return apply("arith.sitofp", map.read(valueOf(ids)));
  });
}

Tensor earlierRow(Tensor x, int64_t lag) {
  return in(x).map("earlier", x.width(),
                   [&](MapBuilder &map) { return map.earlier(valueOf(x), lag); });
}

Tensor permute(Tensor x, Tensor order) {
  const int64_t run = order.width();
  if (x.width() % run)
    fail("an order of {} columns cannot permute {}", run, x.width());
  return in(x).map("permute", x.width(), [&](MapBuilder &map) {
    const Scalar inRun = map.read(valueOf(order));
    return map.lookup(
        valueOf(x),
        map.toId(run == x.width() ? inRun : inRun + map.index(map.column().floorDiv(run) * run)));
  });
}

Tensor rmsNorm(Tensor x, float epsilon, int64_t span) {
  return in(x).handle(in(x).create<RmsNormOp>(valueOf(x).getType(), valueOf(x),
                                              span ? span : x.width(), APFloat(epsilon)));
}

Tensor l2Norm(Tensor x, float epsilon, int64_t span) {
  return unary("l2_norm", x, [&](Scalar value) {
    const Scalar squares = value.builder.sum(value * value, span ? span : x.width());
    return value * apply("math.rsqrt", squares + epsilon);
  });
}

Tensor sum(Tensor x, int64_t span) {
  return unary("sum", x, [&](Scalar value) { return value.builder.sum(value, span); });
}

// The only reductions are sums and maxima, so the lowest place is the largest of their negatives.
Tensor argMax(Tensor x, int64_t span) {
  const Tensor inEveryColumn = unary("arg_max", x, [&](Scalar value) {
    MapBuilder &map = value.builder;
    const Scalar largest = map.largest(value, span), beyond = map.constant(float(span));
    const Scalar place = map.index(map.column() % span);
    return -map.largest(-map.selectLess(value, largest, beyond, place), span);
  });
  return sliceEach(inEveryColumn, span, 0, 1);
}

Tensor softmax(Tensor x) {
  return unary("softmax", x, [&](Scalar value) {
    const Scalar weight = apply("math.exp", value - value.builder.largest(value, x.width()));
    return weight / value.builder.sum(weight, x.width());
  });
}

Tensor shareOfSum(Tensor x, float epsilon) {
  return unary("share", x, [&](Scalar value) {
    return value / (value.builder.sum(value, x.width()) + epsilon);
  });
}

Tensor rope(Tensor x, Tensor frequencies, int64_t distance, int64_t lag) {
  return in(x).handle(
      in(x).create<RopeOp>(valueOf(x).getType(), valueOf(x), valueOf(frequencies), distance, lag));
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
