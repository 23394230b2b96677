#include "codegen/PrintHook.h"

#include "codegen/PrintIndex.h"
#include "ir/Hooks.h"
#include "runtime/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

/// Operands are {0}, {1} and {2}. Empty for an op that hooks cannot hold.
StringRef spelling(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return llvm::StringSwitch<StringRef>(stringifyEnum(compare.getPredicate()))
        .Case("oeq", "{0} == {1}")
        .Case("une", "{0} != {1}")
        .Case("olt", "{0} < {1}")
        .Case("ole", "{0} <= {1}")
        .Case("ogt", "{0} > {1}")
        .Case("oge", "{0} >= {1}")
        .Default("");
  return llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Case("arith.addf", "{0} + {1}")
      .Case("arith.subf", "{0} - {1}")
      .Case("arith.mulf", "{0} * {1}")
      .Case("arith.divf", "math::divide({0}, {1})")
      .Case("arith.negf", "-({0})")
      .Case("arith.maxnumf", "math::max({0}, {1})")
      .Case("arith.minnumf", "math::min({0}, {1})")
      .Case("arith.select", "{0} ? {1} : {2}")
      .Case("math.absf", "math::abs({0})")
      .Case("math.cos", "math::cos({0})")
      .Case("math.exp", "math::exp({0})")
      .Case("math.fma", "math::fma({0}, {1}, {2})")
      .Case("math.log", "math::log({0})")
      .Case("math.log1p", "math::log1p({0})")
      .Case("math.rsqrt", "math::rsqrt({0})")
      .Case("math.sin", "math::sin({0})")
      .Case("math.tanh", "math::tanh({0})")
      .Case("dec.position", "float(args.rows[row].position)")
      .Default("");
}

std::string printConstant(arith::ConstantOp op) {
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    return std::to_string(integer.getValue().getSExtValue());
  const APFloat value = cast<FloatAttr>(op.getValue()).getValue();
  if (!value.isFinite())
    return fmt::format("math::asFloat({:#x}U)", value.bitcastToAPInt().getZExtValue());
  return fmt::format("{:#}F", value.convertToFloat());
}

const char *typeName(Type type) {
  return type.isF32() ? "float" : type.isInteger(1) ? "bool" : "int";
}

std::string pointer(Value operand, const char *element) {
  return fmt::format("operand<{}>(args, {})", element, operandIndex(operand));
}

std::string element(Value tensor, const std::string &column) {
  const std::string base = pointer(tensor, typeName(getElementTypeOrSelf(tensor)));
  return isVector(tensor.getType())
             ? fmt::format("{}[{}]", base, column)
             : fmt::format("({} + i64(row) * {})[{}]", base, widthOf(tensor), column);
}

std::string remember(PastOp past, const std::string &column) {
  return fmt::format("History<{}>::remember({}, args.rows[row], {}, {});",
                     widthOf(past.getTensor()), pointer(past.getHistory(), "float"), column,
                     element(past.getTensor(), column));
}

/// When a value can first be known. What one stage hands to a later one is a member of `Values`.
enum class Stage { Prepare, Load, Compute };

class HookPrinter {
public:
  explicit HookPrinter(MapOp map) : map(map), anchors(anchorResultsOf(map)) {
    for (Operation &op : map.getBody()->without_terminator()) {
      numbers[&op] = int(numbers.size());
      stages[&op] = stageOf(&op);
      if (auto reduce = dyn_cast<ReduceOp>(op))
        reductions.push_back(reduce);
    }
  }

  std::string print(int id, bool remembers) {
    std::string members, prepare, load;
    for (Operation &op : map.getBody()->without_terminator())
      if (isMember(&op))
        members += fmt::format("    {} {};\n", typeName(op.getResult(0).getType()), name(&op));

    begin(Stage::Prepare);
    for (PastOp past : map.getOps<PastOp>())
      line("values.{} = History<{}>::recall({}, args.rows[row], {}, {});", name(past),
           widthOf(past.getTensor()), pointer(past.getHistory(), "float"), past.getLag(),
           printIndex(past.getColumns()));
    prepare = keepMembers();
    begin(Stage::Load);
    load = keepMembers();
    const std::string store = printStore(remembers);

    std::string text = fmt::format(
        "struct Hook{} {{\n"
        "  static constexpr int Width = {}, Reductions = {}, Span = {};\n"
        "  static constexpr bool Stores = {};\n"
        "  struct Values {{\n{}    float reduced[{}], anchor[{}];\n  }};\n",
        id, map.getWidth(), reductions.size(), std::max<int64_t>(map.getSpan(), 1), !store.empty(),
        members, std::max<size_t>(reductions.size(), 1), std::max<size_t>(anchors.size(), 1));
    const std::string byQuad = "  template <bool Quad = false>\n";
    text += byQuad + columnFunction("prepare", "Values", prepare);
    text += byQuad + columnFunction("load", "Values", load);
    text += printReductions();
    if (anchors.empty()) {
      begin(Stage::Compute);
      line("return {};", use(map.getBody()->back().getOperand(0)));
      text += "  static MLXCEL_INLINE float value(const Values &values) {\n" + body + "  }\n";
    }
    return text + columnFunction("store", "const Values", store) + "};\n";
  }

private:
  static std::string columnFunction(const char *name, const char *values, const std::string &body) {
    return fmt::format("  static MLXCEL_INLINE void {}(const Arguments &args, int row, int column, "
                       "{} &values, int lane = 0) {{{}}}\n",
                       name, values, body.empty() ? "" : "\n" + body + "  ");
  }

  Stage stageOf(Operation *op) {
    Stage latest = Stage::Prepare;
    for (const Value operand : op->getOperands())
      latest = std::max(latest, stages.lookup(operand.getDefiningOp()));
    if (auto access = dyn_cast<ColumnAccess>(op)) {
      if (llvm::is_contained(anchors, access.getAccessed()))
        return Stage::Compute;
      if (latest == Stage::Compute)
        fail("a hook can look up only ids that it reads from a tensor");
      return isVector(access.getAccessed().getType()) ? latest : Stage::Load;
    }
    // Arithmetic on loaded values waits, so that all the loads are in flight together.
    return isa<ReduceOp>(op) || latest != Stage::Prepare ? Stage::Compute : Stage::Prepare;
  }

  bool isMember(Operation *op) {
    const Stage own = stages[op];
    if (own == Stage::Compute || isa<arith::ConstantOp>(op))
      return false;
    return own == Stage::Load || llvm::any_of(op->getUsers(), [&](Operation *user) {
             return isa<YieldOp>(user) || stages[user] != own;
           });
  }

  std::string name(Operation *op) { return "v" + std::to_string(numbers[op]); }

  void begin(Stage next) {
    stage = next;
    body.clear();
    defined.clear();
  }

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args &&...args) {
    body += "    " + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  std::string keepMembers() {
    for (Operation &op : map.getBody()->without_terminator())
      if (stages[&op] == stage && isMember(&op))
        line("values.{} = {};", name(&op), use(op.getResult(0)));
    return body;
  }

  /// An expression for the value in the function being printed, which defines it if need be.
  std::string use(Value value) {
    Operation *op = value.getDefiningOp();
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return printConstant(constant);
    if (stages[op] < stage)
      return "values." + name(op);
    if (isa<ReduceOp>(op))
      return fmt::format("values.reduced[{}]", llvm::find(reductions, op) - reductions.begin());
    if (defined.insert(op).second)
      line("const {} {} = {};", typeName(value.getType()), name(op), definition(op));
    return name(op);
  }

  std::string definition(Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      const auto *anchor = llvm::find(anchors, read.getTensor());
      if (anchor != anchors.end())
        return fmt::format("values.anchor[{}]", anchor - anchors.begin());
      const std::optional<std::string> start = printQuadStart(read.getColumns());
      if (start && read.getType().isF32() && widthOf(read.getTensor()) % 4 == 0)
        return fmt::format("adjacent<Quad>(&{}, lane)", element(read.getTensor(), *start));
      return element(read.getTensor(), printIndex(read.getColumns()));
    }
    if (auto past = dyn_cast<PastOp>(op))
      return fmt::format("History<{}>::past({}, args.rows, row, {}, {}, values.{})",
                         widthOf(past.getTensor()), pointer(past.getTensor(), "float"),
                         past.getLag(), printIndex(past.getColumns()), name(op));
    if (auto lookup = dyn_cast<LookupOp>(op))
      return element(lookup.getTensor(),
                     fmt::format("u32({0}) < {1} ? {0} : {1}", use(lookup.getId()),
                                 widthOf(lookup.getTensor()) - 1));
    if (auto index = dyn_cast<IndexOp>(op))
      return fmt::format("float({})", printIndex(index.getColumns()));
    if (spelling(op).empty())
      fail("a hook cannot hold this form of {}", op->getName().getStringRef().str());
    std::array<std::string, 3> operands;
    for (OpOperand &operand : op->getOpOperands())
      operands.at(operand.getOperandNumber()) = use(operand.get());
    return fmt::format(fmt::runtime(spelling(op).str()), operands[0], operands[1], operands[2]);
  }

  std::string printReductions() {
    unsigned maxima = 0;
    std::string terms;
    for (auto [k, reduce] : llvm::enumerate(reductions)) {
      maxima |= unsigned(reduce.getMax()) << k;
      begin(Stage::Compute);
      line("return {};", use(reduce.getValue()));
      terms += fmt::format("    if constexpr (K == {}) {{\n{}    }}\n", k, body);
    }
    return fmt::format("  static constexpr bool isMax(int k) {{ return {}U >> k & 1; }}\n"
                       "  template <int K>\n"
                       "  static MLXCEL_INLINE float term(const Values &values) {{\n{}"
                       "    return 0;\n  }}\n",
                       maxima, terms);
  }

  std::string printStore(bool remembers) {
    begin(Stage::Compute);
    for (auto [result, scalar] : llvm::zip(map.getResults(), map.getBody()->back().getOperands()))
      if (operandIndex(result) >= 0)
        line("{} = {};", element(result, "column"), use(scalar));
    DenseSet<std::pair<Value, AffineMap>> written;
    for (PastOp past : map.getOps<PastOp>())
      if (remembers && written.insert({past.getHistory(), past.getColumns()}).second)
        line("{}", remember(past, printIndex(past.getColumns())));
    return body;
  }

  MapOp map;
  SmallVector<Value> anchors;
  SmallVector<ReduceOp> reductions;
  DenseMap<Operation *, int> numbers;
  DenseMap<Operation *, Stage> stages;

  Stage stage = Stage::Prepare;
  std::string body;
  DenseSet<Operation *> defined;
};

} // namespace

std::string printHook(MapOp map, int id, bool remembers) {
  return HookPrinter(map).print(id, remembers);
}

std::string printRememberHook(PastOp past, int id) {
  return fmt::format("struct Hook{} : StoreOnlyHook<{}> {{\n"
                     "  static MLXCEL_INLINE void store(const Arguments &args, int row, int "
                     "column, const Values &, int = 0) {{\n"
                     "    if (row >= args.rowCount - MaxDecodeRows)\n      {}\n  }}\n}};\n",
                     id, widthOf(past.getTensor()), remember(past, "column"));
}

} // namespace mlxcel
