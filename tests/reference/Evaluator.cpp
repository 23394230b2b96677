#include "tests/reference/Evaluator.h"

#include "ir/CacheFormats.h"
#include "ir/Dec.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>
#include <numeric>

namespace mlxcel::reference {

using namespace mlir;
using namespace dec;

static int64_t evaluate(AffineExpr expression, int64_t column) {
  if (const auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  const auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return column;
  const int64_t a = evaluate(binary.getLHS(), column), b = evaluate(binary.getRHS(), column);
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::Mod:
    return llvm::mod(a, b);
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(a, b);
  default:
    return llvm::divideCeilSigned(a, b);
  }
}

using Arithmetic = double (*)(const double *operands);

static Arithmetic arithmetic(Operation &op) {
  using X = const double *;
  static const std::map<StringRef, Arithmetic> Functions = {
      {"arith.addf", [](X x) { return x[0] + x[1]; }},
      {"arith.subf", [](X x) { return x[0] - x[1]; }},
      {"arith.mulf", [](X x) { return x[0] * x[1]; }},
      {"arith.divf", [](X x) { return x[0] / x[1]; }},
      {"arith.negf", [](X x) { return -x[0]; }},
      {"arith.maxnumf", [](X x) { return std::fmax(x[0], x[1]); }},
      {"arith.minnumf", [](X x) { return std::fmin(x[0], x[1]); }},
      // A double holds every i32, and a flag as 0 or 1.
      {"arith.subi", [](X x) { return x[0] - x[1]; }},
      {"arith.divsi", [](X x) { return std::trunc(x[0] / x[1]); }},
      {"arith.remsi", [](X x) { return std::fmod(x[0], x[1]); }},
      {"arith.andi", [](X x) { return double(int(x[0]) & int(x[1])); }},
      {"arith.ori", [](X x) { return double(int(x[0]) | int(x[1])); }},
      {"arith.xori", [](X x) { return double(int(x[0]) ^ int(x[1])); }},
      {"arith.fptosi", [](X x) { return std::trunc(x[0]); }},
      {"arith.sitofp", [](X x) { return x[0]; }},
      {"arith.cmpi eq", [](X x) { return double(x[0] == x[1]); }},
      {"arith.cmpi slt", [](X x) { return double(x[0] < x[1]); }},
      {"arith.cmpf olt", [](X x) { return double(x[0] < x[1]); }},
      {"arith.select", [](X x) { return x[0] != 0 ? x[1] : x[2]; }},
      {"math.absf", [](X x) { return std::abs(x[0]); }},
      {"math.exp", [](X x) { return std::exp(x[0]); }},
      {"math.log1p", [](X x) { return std::log1p(x[0]); }},
      {"math.rsqrt", [](X x) { return 1 / std::sqrt(x[0]); }},
      {"math.tanh", [](X x) { return std::tanh(x[0]); }},
  };
  std::string name = op.getName().getStringRef().str();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    name += " " + stringifyEnum(compare.getPredicate()).str();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    name += " " + stringifyEnum(compare.getPredicate()).str();
  const auto found = Functions.find(name);
  if (found == Functions.end())
    fail("the evaluator does not know {}", name);
  return found->second;
}

static double valueOf(arith::ConstantOp op) {
  if (const auto flag = dyn_cast<BoolAttr>(op.getValue()))
    return flag.getValue();
  const auto integer = dyn_cast<IntegerAttr>(op.getValue());
  return integer ? double(integer.getInt()) : cast<FloatAttr>(op.getValue()).getValueAsDouble();
}

/// A scalar within a map is a table too: its value at each column of each row.
class Evaluator::Step {
public:
  Step(Evaluator &evaluator, Rows rows) : evaluator(evaluator), rows(rows) {}

  void run(Operation &op) {
    if (!runSource(op) && !runAnchor(op) && !runRider(op))
      fail("the evaluator does not know {}", op.getName().getStringRef().str());
  }

private:
  Table &of(Value value) { return tables[value.getAsOpaquePointer()]; }
  const Table *maybe(Value value) { return value ? &of(value) : nullptr; }
  Matrix &matrixOf(Value weight) { return evaluator.matrices[weight.getDefiningOp()]; }

  /// The state, which `next` names from here on.
  Memories &update(Value state, Value next) { return *(states[next] = states.lookup(state)); }

  std::pair<const Checkpoint &, const TensorInfo &> find(uint64_t index, StringRef name) const {
    const Checkpoint &checkpoint = *evaluator.checkpoints.at(index);
    const TensorInfo *tensor = checkpoint.find(name);
    if (!tensor)
      fail("there is no tensor {}", name.str());
    return {checkpoint, *tensor};
  }

  Matrix load(WeightOp op) const {
    const WeightType type = op.getType();
    const auto [checkpoint, tensor] = find(op.getCheckpoint(), op.getName());
    const StoredRows stored = checkpoint.map(tensor);
    Matrix matrix{type.getRows(), type.getColumns()};
    matrix.values.resize(type.getExperts() * matrix.rows * matrix.columns);
    for (int64_t expert = 0; expert < type.getExperts(); ++expert) {
      const int64_t first = expert * (tensor.rows() / type.getExperts()) + op.getFirstRow();
      const int64_t size = matrix.rows * matrix.columns;
      std::vector<float> rows(size);
      dequantize(tensor.format, stored, first, size / tensor.columns(), tensor.columns(),
                 rows.data());
      for (int64_t i = 0; i < size; ++i)
        matrix.values[expert * size + i] =
            rows[op.getTransposed() ? i % matrix.columns * matrix.rows + i / matrix.columns : i];
    }
    return matrix;
  }

  void setVector(Value value, ArrayRef<float> floats) {
    of(value).append(std::vector<double>(floats.begin(), floats.end()));
  }

  bool runSource(Operation &any) {
    if (auto op = dyn_cast<WeightOp>(any)) {
      if (matrixOf(op).values.empty())
        matrixOf(op) = load(op);
    } else if (auto op = dyn_cast<ParameterOp>(any)) {
      const auto [checkpoint, tensor] = find(op.getCheckpoint(), op.getName());
      const auto *limbs = reinterpret_cast<const uint16_t *>(checkpoint.map(tensor)[0].data);
      setVector(op, op.getIntegers() ? std::vector<float>(limbs, limbs + widthOf(op))
                                     : checkpoint.readFloats(tensor));
    } else if (auto op = dyn_cast<dec::ConstantOp>(any)) {
      setVector(op, op.getValues());
    } else if (auto op = dyn_cast<StateOp>(any)) {
      states[op] = &evaluator.states[op.getName().str()];
    } else if (auto op = dyn_cast<InputOp>(any)) {
      of(op) = evaluator.exchange.at(op.getName().str());
      of(op).values.resize(rows.size() * widthOf(op));
    } else if (auto op = dyn_cast<OutputOp>(any)) {
      evaluator.exchange[op.getName().str()] = of(op.getValue());
    } else {
      return false;
    }
    return true;
  }

  void takeGivenChoice(Table &ids) {
    if (!evaluator.givenChoices.empty()) {
      ids = std::move(evaluator.givenChoices.front());
      evaluator.givenChoices.pop_front();
    }
  }

  void choose(TopRunsOp op) {
    const auto scores =
        runScores(of(op.getQuery()), of(op.getKey()), op.getKeys().getType().getSpan(),
                  update(op.getKeys(), op.getNext()), rows);
    Table &ids = of(op.getIds());
    for (const std::vector<double> &own : scores)
      ids.append(topRuns(own, widthOf(op.getIds())));
    takeGivenChoice(ids);
    for (auto [row, worst] : llvm::enumerate(evaluator.worstChoices))
      worst = std::max(worst, runsError(scores[row], ids[row]));
  }

  void choose(TopKOp op) {
    const Table &scores = of(op.getInput());
    Table &ids = of(op.getIds()) = topK(scores, widthOf(op.getIds()));
    takeGivenChoice(ids);
    of(op.getValues()) = chosenValues(scores, ids, op.getSoftmax());
    for (auto [worst, error] : llvm::zip(evaluator.worstChoices, choiceErrors(scores, ids)))
      worst = std::max(worst, error);
  }

  bool runAnchor(Operation &any) {
    if (auto op = dyn_cast<GatherOp>(any)) {
      of(op) = op.getIds() ? gather(matrixOf(op.getTable()), of(op.getIds()))
                           : gather(matrixOf(op.getTable()), rows);
    } else if (auto op = dyn_cast<HashGatherOp>(any)) {
      of(op) = hashGather(matrixOf(op.getTable()), of(op.getTokens()),
                          {of(op.getMultipliers()), of(op.getSizes()), of(op.getOffsets())});
    } else if (auto op = dyn_cast<TopRunsOp>(any)) {
      choose(op);
    } else if (auto op = dyn_cast<MatmulOp>(any)) {
      const Matrix &weight = matrixOf(op.getWeight());
      of(op) = op.getPerHead()
                   ? matmulPerHead(weight, of(op.getInput()))
                   : matmul(weight, of(op.getInput()), maybe(op.getIds()), op.getSummed());
    } else if (auto op = dyn_cast<TopKOp>(any)) {
      choose(op);
    } else if (auto op = dyn_cast<AttentionOp>(any)) {
      Memories &cache = update(op.getCache(), op.getNext());
      const CacheType type = op.getCache().getType();
      const int bits = cacheBits(type.getFormat());
      if (op.getKey()) {
        const Table values = valuesAsCached(of(type.getLatent() ? op.getKey() : op.getValue()),
                                            type.getHeadSize(), bits);
        append(type.getLatent() ? values : keysAsCached(of(op.getKey()), type.getHeadSize(), bits),
               values, cache, rows);
      }
      if (op.getQuery())
        of(op.getResult()) =
            attend(of(op.getQuery()), {type.getHeads(), type.getHeadSize(), type.getWindow()},
                   cache, rows, hooksOf(op));
    } else if (auto op = dyn_cast<RecurrenceOp>(any)) {
      of(op.getResult()) =
          recurrence({of(op.getQuery()), of(op.getKey()), of(op.getValue()), of(op.getDecay()),
                      maybe(op.getRate()), op.getState().getType().getKeySize(), op.getTiled()},
                     update(op.getState(), op.getNext()), rows);
    } else if (auto op = dyn_cast<SampleOp>(any)) {
      evaluator.likeliest = likeliestTokens(of(op.getLogits()), nullptr);
    } else if (auto op = dyn_cast<ProposeOp>(any)) {
      evaluator.likeliest = likeliestTokens(of(op.getScores()), maybe(op.getCandidates()));
      of(op) = proposals(of(op.getScores()), maybe(op.getCandidates()));
    } else if (auto op = dyn_cast<ExtendHeadOp>(any)) {
      of(op) = extendHead(of(op.getLogits()), matrixOf(op.getTable()), of(op.getInput()),
                          evaluator.recentTokens);
    } else {
      return false;
    }
    return true;
  }

  SoftmaxHooks hooksOf(AttentionOp op) {
    SoftmaxHooks hooks{
        .sinks = maybe(op.getSinks()), .runs = maybe(op.getRuns()), .span = int64_t(op.getSpan())};
    if (!op.getScore().empty())
      hooks.score = [hook = pairHook(op.getScore())](double head, double query, double key,
                                                     double product) {
        return hook({head, query, key, product});
      };
    if (!op.getMask().empty())
      hooks.mask = [hook = pairHook(op.getMask())](double head, double query, double key) {
        return hook({head, query, key}) != 0;
      };
    return hooks;
  }

  /// A function of the region's arguments, the first of which is the head. It is called for every
  /// pair of positions, so the ops are looked up only once.
  using PairHook = std::function<double(std::vector<double> arguments)>;
  PairHook pairHook(Region &region) {
    // The arguments, then each op's result.
    SmallVector<Value> order(region.getArguments());
    const auto indexOf = [&](Value value) { return llvm::find(order, value) - order.begin(); };
    std::vector<std::function<double(const std::vector<double> &known)>> steps;
    for (Operation &op : region.front().without_terminator()) {
      if (auto read = dyn_cast<ReadOp>(op)) {
        steps.emplace_back([&values = of(read.getTensor()).values, map = read.getIndexMap()](
                               auto &known) { return values.at(evaluate(map, known[0])); });
      } else if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
        steps.emplace_back([value = valueOf(constant)](auto &) { return value; });
      } else {
        steps.emplace_back([function = arithmetic(op),
                            indices = llvm::map_to_vector(op.getOperands(), indexOf)](auto &known) {
          double operands[3] = {};
          for (size_t i = 0; i < indices.size(); ++i)
            operands[i] = known[indices[i]];
          return function(operands);
        });
      }
      order.push_back(op.getResult(0));
    }
    return
        [steps, result = indexOf(region.front().back().getOperand(0))](std::vector<double> known) {
          known.reserve(known.size() + steps.size());
          for (const auto &step : steps)
            known.push_back(step(known));
          return known[result];
        };
  }

  bool runRider(Operation &any) {
    if (auto op = dyn_cast<RmsNormOp>(any)) {
      of(op) = rmsNorm(of(op.getInput()), op.getSpan(), op.getEpsilon().convertToFloat());
    } else if (auto op = dyn_cast<RopeOp>(any)) {
      of(op) =
          rope(of(op.getInput()), of(op.getFrequencies()), op.getDistance(), op.getLag(), rows);
    } else if (auto op = dyn_cast<Conv1dOp>(any)) {
      of(op.getResult()) = conv1d(of(op.getInput()), of(op.getWeights()), op.getDilation(),
                                  update(op.getHistory(), op.getNext()), rows);
    } else if (auto op = dyn_cast<MapOp>(any)) {
      for (Operation &scalar : op.getBody()->without_terminator())
        of(scalar.getResult(0)) = runScalar(scalar, op.getWidth());
      for (auto [result, value] : llvm::zip(op.getResults(), op.getBody()->back().getOperands()))
        of(result) = of(value);
      for (Operation &scalar : op.getBody()->without_terminator())
        tables.erase(scalar.getResult(0).getAsOpaquePointer());
    } else {
      return false;
    }
    return true;
  }

  Table runScalar(Operation &any, int64_t width) {
    Table result(std::ssize(rows), width);
    const auto fill = [&](function_ref<double(int64_t row, int64_t column)> value) {
      for (int64_t row = 0; row < std::ssize(rows); ++row)
        for (int64_t column = 0; column < width; ++column)
          result[row][column] = value(row, column);
    };
    std::vector<const Table *> operands;
    for (const Value operand : any.getOperands())
      operands.push_back(&of(operand));

    if (isa<ReadOp, IndexOp>(any)) {
      const AffineExpr map = any.getAttrOfType<AffineMapAttr>("columns").getValue().getResult(0);
      std::vector<int64_t> indices(width);
      for (int64_t column = 0; column < width; ++column)
        indices[column] = evaluate(map, column);
      fill([&](int64_t row, int64_t column) -> double {
        return operands.empty() ? indices[column] : (*operands[0])[row][indices[column]];
      });
    } else if (auto op = dyn_cast<EarlierOp>(any)) {
      const auto lag = int64_t(op.getLag());
      fill([&](int64_t row, int64_t column) {
        return rows[row].position - lag < rows[row].first
                   ? 0
                   : (*operands[0])[row - lag][evaluate(op.getColumns().getResult(0), column)];
      });
    } else if (isa<PositionOp>(any)) {
      fill([&](int64_t row, int64_t) { return rows[row].position; });
    } else if (isa<TokenOp>(any)) {
      fill([&](int64_t row, int64_t) { return rows[row].token; });
    } else if (isa<ContextOp>(any)) {
      std::ranges::fill(result.values, evaluator.context);
    } else if (auto lookup = dyn_cast<LookupOp>(any)) {
      fill([&](int64_t row, int64_t column) {
        double index = (*operands[1])[row][column];
        if (lookup.getOffset())
          index = index * double(lookup.getStride()) + (*operands[2])[row][column];
        return (*operands[0])[row][static_cast<size_t>(index)];
      });
    } else if (auto op = dyn_cast<ReduceOp>(any)) {
      const int64_t span = op.getSpan();
      for (size_t first = 0; first < result.values.size(); first += span) {
        const double *begin = &operands[0]->values[first], *end = begin + span;
        std::fill_n(&result.values[first], span,
                    op.getMax() ? *std::max_element(begin, end) : std::accumulate(begin, end, 0.0));
      }
    } else if (auto constant = dyn_cast<arith::ConstantOp>(any)) {
      std::ranges::fill(result.values, valueOf(constant));
    } else {
      const Arithmetic function = arithmetic(any);
      for (size_t i = 0; i < result.values.size(); ++i) {
        double values[3];
        for (size_t operand = 0; operand < operands.size(); ++operand)
          values[operand] = operands[operand]->values[i];
        result.values[i] = function(values);
      }
    }
    return result;
  }

  Evaluator &evaluator;
  Rows rows;
  std::map<const void *, Table> tables;
  DenseMap<Value, Memories *> states;
};

Evaluator::Evaluator(IrModule module, std::vector<const Checkpoint *> checkpoints)
    : module(std::move(module)), checkpoints(std::move(checkpoints)) {}

Table Evaluator::run(Rows rows, std::string_view entry) {
  auto op = module.op().lookupSymbol<EntryOp>(entry);
  if (!op)
    fail("there is no entry {}", entry);
  exchange.erase(LogitsBuffer);
  worstChoices.assign(rows.size(), 0);
  Step step(*this, rows);
  for (Operation &inner : *op.getBody())
    step.run(inner);
  return exchange[LogitsBuffer];
}

int64_t Evaluator::property(std::string_view name) const {
  const auto properties = module.op()->getAttrOfType<DictionaryAttr>(PropertiesAttribute);
  const auto value = properties ? properties.getAs<IntegerAttr>(StringRef(name)) : IntegerAttr();
  if (!value)
    fail("there is no property {}", name);
  return value.getInt();
}

} // namespace mlxcel::reference
