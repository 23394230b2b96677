#include "ir/ValueNames.h"

#include "ir/Hooks.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mlxcel::dec {
namespace {

constexpr size_t LongestName = 40;

/// What follows the layer's number: "attn_qkv_weight" from "blk.0.attn_qkv.weight".
std::string nameWithinLayer(StringRef path) {
  SmallVector<StringRef> words;
  llvm::SplitString(path, words, ".");
  const auto isNumber = [](StringRef word) { return llvm::all_of(word, llvm::isDigit); };
  const auto number = llvm::find_if(words, isNumber);
  std::string name =
      llvm::join(number == words.end() ? words.begin() : number + 1, words.end(), "_");
  name.resize(std::min(name.size(), LongestName));
  for (char &letter : name)
    letter = llvm::isAlnum(letter) ? llvm::toLower(letter) : '_';
  return name.empty() || !llvm::isAlpha(name.front()) ? "tensor_" + name : name;
}

KernelOp kernelOf(LaunchOp launch) {
  return SymbolTable::lookupNearestSymbolFrom<KernelOp>(launch, launch.getKernelAttr());
}

std::string nameOf(Value value);

/// A product is named after its first matrix, and any other result after its skeleton.
std::string nameOfResult(LaunchOp launch, unsigned index) {
  const Type type = launch.getResult(index).getType();
  if (isState(type) || isIdRows(type))
    return isState(type) ? "state" : "ids";
  KernelOp kernel = kernelOf(launch);
  // The verifier may be printing the launch, to say that it does not match its kernel.
  if (!kernel || kernel.getBody()->getArgumentTypes() != launch.getOperandTypes() ||
      kernel.getBody()->back().getOperandTypes() != launch.getResultTypes())
    return "result";
  auto hook = kernel.getBody()->back().getOperand(index).getDefiningOp<MapOp>();
  if (!hook)
    return "chosen";
  const SmallVector<Value> anchors = anchorResultsOf(hook);
  if (anchors.empty())
    return roleOf(hook).str() + "_out";
  auto matmul = anchors.front().getDefiningOp<MatmulOp>();
  if (!matmul)
    return skeletonOf(kernel).str() + "_out";
  return nameOfProduct(launch.getInputs()[operandIndex(matmul.getWeight())]);
}

/// Of a value in an entry.
std::string nameOf(Value value) {
  return llvm::TypeSwitch<Operation *, std::string>(value.getDefiningOp())
      .Case<WeightOp, ParameterOp, StateOp, InputOp>(
          [](auto op) { return nameWithinLayer(op.getName()); })
      .Case([&](LaunchOp launch) {
        return nameOfResult(launch, cast<OpResult>(value).getResultNumber());
      })
      .Default([](Operation *op) { return op->getName().stripDialect().str(); });
}

StringRef roleIn(Operation *anchor, Value input) {
  const auto pick = [&](std::initializer_list<std::pair<Value, StringRef>> roles) {
    return llvm::find_if(roles, [&](const auto &role) { return role.first == input; })->second;
  };
  return llvm::TypeSwitch<Operation *, StringRef>(anchor)
      .Case([&](AttentionOp op) {
        return pick({{op.getQuery(), "query"}, {op.getKey(), "key"}, {input, "value"}});
      })
      .Case([&](RecurrenceOp op) {
        return pick({{op.getQuery(), "query"},
                     {op.getKey(), "key"},
                     {op.getValue(), "value"},
                     {op.getDecay(), "decay"},
                     {input, "rate"}});
      })
      .Case([&](TopRunsOp op) { return pick({{op.getQuery(), "query"}, {input, "key"}}); })
      .Case([](TopKOp) { return "router"; })
      .Default([](Operation *) { return "input"; });
}

Location named(StringRef name, MLIRContext *context) {
  return NameLoc::get(StringAttr::get(context, name));
}

} // namespace

void LaunchOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  for (const OpResult result : getResults())
    setName(result, nameOf(result));
}

std::string nameOfProduct(Value weight) {
  const std::string matrix = nameOf(weight);
  StringRef stem = matrix;
  stem.consume_back("_weight");
  return stem.str() + "_out";
}

StringRef roleOf(MapOp hook) {
  if (!anchorResultsOf(hook).empty())
    return "epilogue";
  for (Anchor anchor : hook->getBlock()->getOps<Anchor>())
    if (llvm::is_contained(anchor->getOperands(), hook.getResult(0)))
      return roleIn(anchor, hook.getResult(0));
  return "map";
}

LaunchOp firstLaunchOf(KernelOp kernel) {
  for (EntryOp entry : kernel->getBlock()->getOps<EntryOp>())
    for (LaunchOp launch : entry.getOps<LaunchOp>())
      if (launch.getKernelAttr().getAttr() == kernel.getSymNameAttr())
        return launch;
  return {};
}

std::vector<std::string> operandNames(KernelOp kernel) {
  std::vector<std::string> names;
  if (LaunchOp launch = firstLaunchOf(kernel)) {
    for (const Value input : launch.getInputs())
      names.push_back(nameOf(input));
    for (const Value result : launch.getResults())
      if (!isState(result.getType()))
        names.push_back(nameOf(result));
  }
  return names;
}

void locateByName(ModuleOp module) {
  MLIRContext *context = module.getContext();
  for (KernelOp kernel : module.getOps<KernelOp>()) {
    for (auto [argument, name] : llvm::zip(kernel.getBody()->getArguments(), operandNames(kernel)))
      argument.setLoc(named(name, context));
    kernel.getBody()->walk([&](Operation *op) {
      if (auto hook = dyn_cast<MapOp>(op))
        op->setLoc(named(roleOf(hook), context));
      else
        op->setLoc(isa<Anchor>(op) ? named(op->getName().stripDialect(), context)
                                   : UnknownLoc::get(context));
    });
  }
  for (EntryOp entry : module.getOps<EntryOp>())
    for (Operation &op : entry.getOps()) {
      // An op's scalars would all take its name, and so would a fusion's or a launch's results.
      op.walk([&](Operation *inner) {
        if (isa<FusionOp, LaunchOp>(inner) || !isa<EntryOp, FusionOp>(inner->getParentOp()))
          inner->setLoc(UnknownLoc::get(context));
      });
      if (isa<WeightOp, ParameterOp, StateOp, InputOp>(op))
        op.setLoc(named(nameOf(op.getResult(0)), context));
    }
}

} // namespace mlxcel::dec
