// A fusion's location joins those of its ops. So once every op has a location of its own, that of a
// launch says which ops it runs, and that of a remark which op it is about.
#include "passes/FusionRecord.h"

#include "ir/ValueNames.h"
#include "passes/Fusion.h"
#include "passes/Origin.h"
#include "passes/Pipeline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

std::string layerOf(StringRef scope) {
  for (const StringRef word : llvm::split(scope, '.'))
    if (!word.empty() && llvm::all_of(word, llvm::isDigit))
      return {scope.begin(), word.end()};
  return scope.str();
}

/// Empty for a constant, and for any op that is no source.
StringRef sourceName(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<WeightOp, ParameterOp, StateOp, InputOp>([](auto source) { return source.getName(); })
      .Default([](Operation *) { return ""; });
}

SmallVector<LaunchOp> launchesOf(const IrModule &module) {
  SmallVector<LaunchOp> launches;
  for (EntryOp entry : module.op().getOps<EntryOp>())
    llvm::append_range(launches, entry.getOps<LaunchOp>());
  return launches;
}

class Recorder {
public:
  void addOps(const IrModule &module) {
    for (EntryOp entry : module.op().getOps<EntryOp>()) {
      resultNames.clear();
      for (Operation &op : entry.getOps())
        if (isa<MapOp, Anchor, FusionOp, LaunchOp>(op))
          addOp(op);
    }
  }

  void addRemark(Location location, const std::string &text) {
    if (!text.starts_with("not "))
      return;
    for (const int op : opsAt(location))
      if (!llvm::is_contained(record.ops[op].refusals, text))
        record.ops[op].refusals.push_back(text);
  }

  void addLaunch(LaunchOp launch, StringRef kernel) {
    const SmallVector<int> members = opsAt(launch.getLoc());
    const bool hasAnchor = llvm::any_of(members, [&](int op) { return kinds[op] != Kind::Map; });
    RecordedLaunch &recorded = record.launches.emplace_back(
        RecordedLaunch{launch->getParentOfType<EntryOp>().getSymName().str(), kernel.str()});
    std::set<int> feedingAnchors;
    for (const int op : llvm::reverse(members))
      if (kinds[op] != Kind::Map || feedingAnchors.contains(op))
        for (const RecordedOp::Operand &operand : record.ops[op].operands)
          feedingAnchors.insert(operand.op);
    for (const int op : members)
      recorded.members.push_back({op, kinds[op] == Kind::Fused      ? AlreadyFused
                                      : kinds[op] == Kind::Anchor   ? "anchor"
                                      : feedingAnchors.contains(op) ? "input hook"
                                      : hasAnchor                   ? "epilogue"
                                                                    : "map"});
  }

  FusionRecord record;

private:
  enum class Kind { Map, Anchor, Fused };

  void addOp(Operation &op) {
    const StringRef name = cast<NameLoc>(op.getLoc()).getName(), scope = scopeOf(op.getLoc());
    RecordedOp recorded{name.str(), scope.str(), layerOf(scope)};
    for (const Value input : inputsOf(&op)) {
      Operation *producer = input.getDefiningOp();
      if (const StringRef source = sourceName(producer); !source.empty())
        recorded.operands.push_back({.source = source.str()});
      for (const int earlier : opsAt(producer->getLoc()))
        recorded.operands.push_back({.op = earlier});
    }
    auto matmul = dyn_cast<MatmulOp>(op);
    recorded.result = matmul ? nameOfProduct(matmul.getWeight()) : recorded.name;
    if (const int count = ++resultNames[{recorded.layer, recorded.result}]; count > 1)
      recorded.result += "_" + std::to_string(count);

    const auto number = int(record.ops.size());
    const Location own = FileLineColLoc::get(op.getContext(), "op", number, 0);
    op.setLoc(withOpName(withOpName(own, scope), name));
    numbers[op.getLoc()] = number;
    kinds.push_back(isa<MapOp>(op) ? Kind::Map : isa<Anchor>(op) ? Kind::Anchor : Kind::Fused);
    record.ops.push_back(std::move(recorded));
  }

  SmallVector<int> opsAt(Location location) const {
    auto fused = dyn_cast<FusedLoc>(location);
    SmallVector<int> ops;
    for (const Location part : fused ? fused.getLocations() : ArrayRef(location))
      if (const auto found = numbers.find(part); found != numbers.end())
        ops.push_back(found->second);
    llvm::sort(ops);
    return ops;
  }

  DenseMap<Location, int> numbers;
  std::vector<Kind> kinds;
  std::map<std::pair<std::string, std::string>, int> resultNames; // How often, in each layer.
};

} // namespace

FusionRecord recordFusion(IrModule input, const IrModule &fused, const CompileOptions &options) {
  Recorder recorder;
  const ScopedDiagnosticHandler remarks(input.op().getContext(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
      return failure();
    recorder.addRemark(diagnostic.getLocation(), diagnostic.str());
    return success();
  });
  const auto afterPass = [&](std::string_view pass, const IrModule &module) {
    if (pass == "dec-decompose")
      recorder.addOps(module);
  };
  runPipeline(input, options, {}, {.afterPass = afterPass, .explains = true});
  for (auto [launch, named] : llvm::zip_equal(launchesOf(input), launchesOf(fused)))
    recorder.addLaunch(launch, named.getKernel());
  return std::move(recorder.record);
}

} // namespace mlxcel
