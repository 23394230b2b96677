#include "codegen/PrintHook.h"

#include "codegen/PrintIndex.h"
#include "codegen/PrintScalar.h"
#include "ir/Hooks.h"
#include "runtime/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

std::string remember(PastOp past, int ring, const std::string &column,
                     const OperandNames &operands) {
  return fmt::format("History<{}, {}>::remember({}, args.rows[row], {}, {});",
                     widthOf(past.getTensor()), ring, operands.pointer(past.getHistory(), "float"),
                     column, operands.element(past.getTensor(), column));
}

std::optional<QuadIndex> quadOf(Value tensor, AffineMap columns) {
  return widthOf(tensor) % 4 == 0 ? printQuadIndex(columns) : std::nullopt;
}

std::string historyOf(PastOp past, int ring) {
  return fmt::format("History<{}, {}{}>", widthOf(past.getTensor()), ring,
                     quadOf(past.getTensor(), past.getColumns()) ? ", Quad" : "");
}

/// As a start and a lane.
std::string columnOf(PastOp past) {
  const auto [start, lane] = quadOf(past.getTensor(), past.getColumns())
                                 .value_or(QuadIndex{printIndex(past.getColumns()), "0"});
  return start + ", " + lane;
}

/// When a value can first be known. What one stage hands to a later one is a member of `Values`.
enum class Stage { Prepare, Load, Compute };

class HookPrinter {
public:
  HookPrinter(MapOp map, const OperandNames &operands, int historyRing)
      : map(map), operands(operands), historyRing(historyRing), anchors(anchorResultsOf(map)) {
    for (Operation &op : llvm::reverse(map.getBody()->without_terminator()))
      if (isa<LookupOp>(op) || neededByLookups.contains(&op))
        for (const Value operand : op.getOperands())
          neededByLookups.insert(operand.getDefiningOp());
    for (Operation &op : map.getBody()->without_terminator()) {
      numbers[&op] = int(numbers.size());
      stages[&op] = stageOf(&op);
      if (auto reduce = dyn_cast<ReduceOp>(op))
        reductions.push_back(reduce);
    }
  }

  std::string print(bool remembers) {
    std::string members, prepare, load;
    for (Operation &op : map.getBody()->without_terminator())
      if (isMember(&op))
        members += fmt::format("    {} {};\n", typeName(op.getResult(0).getType()), name(&op));

    begin(Stage::Prepare);
    for (PastOp past : map.getOps<PastOp>())
      line("values.{} = {}::recall({}, args.rows[row], {}, {});", name(past),
           historyOf(past, historyRing), operands.pointer(past.getHistory(), "float"),
           past.getLag(), columnOf(past));
    prepare = keepMembers();
    begin(Stage::Load);
    load = keepMembers();
    const std::string store = printStore(remembers);

    std::string text =
        fmt::format("struct {} : IdleHook {{\n"
                    "  static constexpr int Width = {}, Reductions = {}, Span = {};\n"
                    "  static constexpr bool Stores = {};\n"
                    "  struct Values {{\n{}    float reduced[{}], anchor[{}];\n  }};\n",
                    hookName(map), map.getWidth(), reductions.size(),
                    std::max<int64_t>(map.getSpan(), 1), !store.empty(), members,
                    std::max<size_t>(reductions.size(), 1), std::max<size_t>(anchors.size(), 1));
    const char *const byQuad = "  template <bool Quad = false>\n";
    text += columnFunction(byQuad, "prepare", "Values", prepare);
    text += columnFunction(byQuad, "load", "Values", load);
    text += printReductions();
    if (anchors.empty()) {
      begin(Stage::Compute);
      line("return {};", use(map.getBody()->back().getOperand(0)));
      text += "  static MLXCEL_INLINE float value(const Values &values) {\n" + body + "  }\n";
    }
    return text + columnFunction("", "store", "const Values", store) + "};\n\n";
  }

private:
  /// Nothing for an empty one, which `IdleHook` has.
  static std::string columnFunction(const char *head, const char *name, const char *values,
                                    const std::string &body) {
    return body.empty()
               ? ""
               : fmt::format(
                     "{}  static MLXCEL_INLINE void {}(const Arguments &args, int row, int column, "
                     "{} &values, int lane = 0) {{\n{}  }}\n",
                     head, name, values, body);
  }

  Stage stageOf(Operation *op) {
    Stage latest = Stage::Prepare;
    for (const Value operand : op->getOperands())
      latest = std::max(latest, stages.lookup(operand.getDefiningOp()));
    if (auto access = dyn_cast<ColumnAccess>(op)) {
      if (llvm::is_contained(anchors, access.getAccessed()))
        return Stage::Compute;
      if (latest == Stage::Compute)
        fail("a hook cannot look up an id that comes from its anchor or from a reduction");
      return isVector(access.getAccessed().getType()) ? latest : Stage::Load;
    }
    if (isa<ReduceOp>(op))
      return Stage::Compute;
    // Arithmetic on loaded values waits, so that all the loads are in flight together.
    return latest == Stage::Prepare || neededByLookups.contains(op) ? latest : Stage::Compute;
  }

  bool isMember(Operation *op) {
    const Stage own = stages[op];
    if (own == Stage::Compute || isa<arith::ConstantOp>(op))
      return false;
    return own == Stage::Load || llvm::any_of(op->getUsers(), [&](Operation *user) {
             return isa<YieldOp>(user) || stages[user] != own;
           });
  }

  /// What it reads or does, and its place in the map.
  std::string name(Operation *op) {
    auto access = dyn_cast<ColumnAccess>(op);
    const std::string stem = !access || isa<PastOp>(op) ? op->getName().stripDialect().str()
                             : llvm::is_contained(anchors, access.getAccessed())
                                 ? "result"
                                 : operands.variableFor(access.getAccessed());
    return fmt::format("{}_{}", stem, numbers[op]);
  }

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
      if (const auto quad = quadOf(read.getTensor(), read.getColumns());
          quad && read.getType().isF32())
        return fmt::format("adjacent<Quad>(&{}, {})",
                           operands.element(read.getTensor(), quad->start), quad->lane);
      return operands.element(read.getTensor(), printIndex(read.getColumns()));
    }
    if (auto past = dyn_cast<PastOp>(op))
      return fmt::format("{}::past({}, args.rows, row, {}, {}, values.{})",
                         historyOf(past, historyRing), operands.pointer(past.getTensor(), "float"),
                         past.getLag(), columnOf(past), name(op));
    if (auto earlier = dyn_cast<EarlierOp>(op))
      return fmt::format("earlierRow<{}>({}, args.rows, row, {}, {})", widthOf(earlier.getTensor()),
                         operands.pointer(earlier.getTensor(), "float"), earlier.getLag(),
                         printIndex(earlier.getColumns()));
    if (auto lookup = dyn_cast<LookupOp>(op)) {
      std::string column = use(lookup.getId());
      if (lookup.getOffset())
        column = fmt::format("u32({}) * {}U + u32({})", column, uint32_t(lookup.getStride()),
                             use(lookup.getOffset()));
      return operands.element(lookup.getTensor(), fmt::format("u32({0}) < {1} ? {0} : {1}", column,
                                                              widthOf(lookup.getTensor()) - 1));
    }
    if (auto index = dyn_cast<IndexOp>(op))
      return fmt::format("float({})", printIndex(index.getColumns()));
    return printArithmetic(op, [&](Value operand) { return use(operand); });
  }

  std::string printReductions() {
    if (reductions.empty())
      return "";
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
        line("{} = {};", operands.element(result, "column"), use(scalar));
    DenseSet<std::pair<Value, AffineMap>> written;
    for (PastOp past : map.getOps<PastOp>())
      if (remembers && written.insert({past.getHistory(), past.getColumns()}).second)
        line("{}", remember(past, historyRing, printIndex(past.getColumns()), operands));
    return body;
  }

  MapOp map;
  const OperandNames &operands;
  int historyRing;
  SmallVector<Value> anchors;
  SmallVector<ReduceOp> reductions;
  DenseMap<Operation *, int> numbers;
  DenseMap<Operation *, Stage> stages;
  DenseSet<Operation *> neededByLookups;

  Stage stage = Stage::Prepare;
  std::string body;
  DenseSet<Operation *> defined;
};

} // namespace

std::string printHook(MapOp map, const OperandNames &operands, int historyRing, bool remembers) {
  const std::optional<StringRef> label = map.getLabel();
  return (label ? fmt::format("// Computes: {}\n", asComment(*label)) : "") +
         HookPrinter(map, operands, historyRing).print(remembers);
}

std::string printRememberHook(PastOp past, const OperandNames &operands, int historyRing) {
  return fmt::format("struct {} : StoreOnlyHook<{}> {{\n"
                     "  static MLXCEL_INLINE void store(const Arguments &args, int row, int "
                     "column, const Values &, int = 0) {{\n"
                     "    if (row >= MaxLag || row >= args.rowCount)\n      return;\n"
                     "    row = args.rowCount - 1 - row;\n    {}\n  }}\n}};\n",
                     RememberHookName, widthOf(past.getTensor()),
                     remember(past, historyRing, "column", operands));
}

} // namespace mlxcel
