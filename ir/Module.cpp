#include "ir/Module.h"

#include "ir/Dec.h"
#include "ir/ValueNames.h"
#include "runtime/support/Error.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace mlxcel {

constexpr StringLiteral CheckpointsAttribute = "dec.checkpoints";

struct IrModule::Contents {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  std::string errors;
};

static std::string describe(Location location) {
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    return fmt::format("{}:{}:{}: ", line.getFilename().str(), line.getLine(), line.getColumn());
  if (auto name = location->findInstanceOf<NameLoc>())
    return name.getName().str() + ": ";
  return "";
}

IrModule::IrModule() : contents(std::make_unique<Contents>()) {
  MLIRContext &context = contents->context;
  context.loadDialect<dec::DecDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([&errors = contents->errors](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && errors.empty())
      errors = describe(diagnostic.getLocation()) + diagnostic.str();
  });
  contents->module = ModuleOp::create(UnknownLoc::get(&context));
}

IrModule::IrModule(IrModule &&) noexcept = default;
IrModule &IrModule::operator=(IrModule &&) noexcept = default;
IrModule::~IrModule() = default;

IrModule IrModule::parse(std::string_view text, std::string_view name) {
  IrModule result;
  // The lexer needs a terminating zero.
  result.contents->module =
      parseSourceString<ModuleOp>(std::string(text), &result.contents->context, name);
  if (!result.contents->module)
    fail("{}", result.takeErrors());
  return result;
}

/// A copy, as passes need the locations that the ops have.
static OwningOpRef<ModuleOp> withNamedValues(ModuleOp module) {
  OwningOpRef<ModuleOp> named = module.clone();
  dec::locateByName(*named);
  return named;
}

static std::string textOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  OpPrintingFlags flags;
  // Else a nested op's printer numbers every value of the module.
  flags.useLocalScope(op->getParentOp() != nullptr);
  op->print(stream, flags.assumeVerified().printNameLocAsPrefix());
  return text + '\n';
}

std::string IrModule::print() const { return textOf(*withNamedValues(op())); }

std::map<std::string, PrintedKernel> IrModule::printKernels() const {
  std::map<std::string, PrintedKernel> kernels;
  OwningOpRef<ModuleOp> named = withNamedValues(op());
  for (dec::KernelOp kernel : named->getOps<dec::KernelOp>()) {
    dec::LaunchOp launch = dec::firstLaunchOf(kernel);
    kernels[kernel.getSymName().str()] = {textOf(kernel),
                                          launch ? launch.getOrigin().value_or("").str() : ""};
  }
  return kernels;
}

void IrModule::verify() const {
  if (failed(mlir::verify(op())))
    fail("{}", takeErrors());
}

std::vector<std::string> IrModule::checkpoints() const {
  std::vector<std::string> paths;
  if (auto list = op()->getAttrOfType<ArrayAttr>(CheckpointsAttribute))
    for (const Attribute path : list) {
      if (!isa<StringAttr>(path))
        fail("{} must be a list of paths", CheckpointsAttribute.str());
      paths.push_back(cast<StringAttr>(path).str());
    }
  return paths;
}

void IrModule::setCheckpoints(const std::vector<std::string> &paths) {
  const SmallVector<StringRef> views(paths.begin(), paths.end());
  op()->setAttr(CheckpointsAttribute, Builder(&contents->context).getStrArrayAttr(views));
}

std::set<std::string> IrModule::tensorsOf(int checkpoint) const {
  std::set<std::string> names;
  const auto add = [&](auto source) {
    if (int(source.getCheckpoint()) == checkpoint)
      names.insert(source.getName().str());
  };
  for (dec::EntryOp entry : op().getOps<dec::EntryOp>()) {
    llvm::for_each(entry.getOps<dec::WeightOp>(), add);
    llvm::for_each(entry.getOps<dec::ParameterOp>(), add);
  }
  return names;
}

ModuleOp IrModule::op() const { return *contents->module; }

std::string IrModule::takeErrors() const { return std::exchange(contents->errors, {}); }

} // namespace mlxcel
