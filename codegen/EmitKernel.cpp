#include "codegen/EmitKernel.h"

#include "codegen/PrintHook.h"
#include "codegen/PrintPairHooks.h"
#include "codegen/PrintShape.h"
#include "codegen/Schedule.h"
#include "codegen/Traffic.h"
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "ir/ValueNames.h"
#include "kernels/common/State.h"
#include "passes/tiles/Tiles.h"
#include "runtime/support/Error.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

/// The name goes into source and into file names, and a dump may have been edited.
std::string checkedName(KernelOp kernel) {
  const StringRef name = kernel.getSymName();
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    fail("a kernel's name must be a C identifier");
  return name.str();
}

Tiles tilesOf(KernelOp kernel) {
  Tiles tiles;
  for (const NamedAttribute tile : kernel.getTilesAttr()) {
    auto value = dyn_cast<IntegerAttr>(tile.getValue());
    if (!value)
      fail("the tile '{}' must be an integer", tile.getName().str());
    tiles[tile.getName().str()] = value.getValue().getSExtValue();
  }
  return tiles;
}

std::string printFunction(const std::string &name, const ScheduledPhase &phase,
                          const Target &target) {
  const std::string head =
      target.isCuda() ? fmt::format("__global__ __launch_bounds__({}, {}) void\n{}(const "
                                    "__grid_constant__ Arguments args)",
                                    phase.threads, phase.blocksPerMultiprocessor, name)
                      : fmt::format("void {}(const Arguments &args, const Worker &worker)", name);
  return fmt::format("\nextern \"C\" {} {{\n  {}\n}}\n", head, phase.call);
}

/// One module's text and functions, as its skeletons are added.
class ModuleWriter {
public:
  ModuleWriter(Plan &plan, Kernel &kernel, std::string heading = "")
      : plan(plan), kernel(kernel), heading(std::move(heading)) {}

  void add(const std::string &name, const std::string &hooks, const KernelShape &shape,
           const OperandNames &operands, const ScheduleRequest &request) {
    const Schedule schedule =
        request.target.isCuda() ? scheduleForCuda(shape, request) : scheduleForCpu(shape, request);
    add(name,
        fmt::format("{}\n{}using Shape = {};\n\n", operands.declaration(), hooks,
                    printShape(shape, request, operands)),
        schedule, request.target);
  }

  void add(const std::string &name, const std::string &definitions, const Schedule &schedule,
           const Target &target) {
    plan.scratchBytes = std::max(plan.scratchBytes, schedule.scratchBytes);
    kernel.weightReads = std::max(kernel.weightReads, schedule.weightReads);
    for (const std::string &header : schedule.includes)
      includes += fmt::format("#include \"{}\"\n", header);
    text += fmt::format("\nnamespace mlxcel::kernels::{}_kernel {{\n\n{}{}", name, definitions,
                        schedule.declarations);
    for (const ScheduledPhase &phase : schedule.phases) {
      // The last such, which is a library's product if all the results go straight in place.
      if (name == kernel.name && phase.suffix.empty())
        kernel.mainPhase = int(kernel.phases.size());
      if (phase.gemm) {
        kernel.phases.push_back({.gemm = phase.gemm});
        continue;
      }
      const std::string function = phase.suffix.empty() ? name : name + "_" + phase.suffix;
      // A schedule may launch one function several times.
      if (printed.insert(function).second)
        text += printFunction(function, phase, target);
      kernel.phases.push_back({.function = int(plan.functions.size())});
      plan.functions.push_back({function, 0, phase.grid, phase.threads, phase.sharedBytes});
    }
    text += "\n}\n";
  }

  /// Modes whose source is equal share a module. A kernel that only calls a library has none.
  void finish(const std::string &name) {
    if (printed.empty())
      return;
    const std::string source = heading + includes + text;
    const auto module = int(
        llvm::find_if(plan.modules, [&](const Module &other) { return other.source == source; }) -
        plan.modules.begin());
    if (module == int(plan.modules.size()))
      plan.modules.push_back({.name = unusedName(name), .onHost = kernel.onHost, .source = source});
    for (const Phase &phase : kernel.phases)
      if (!phase.gemm)
        plan.functions[phase.function].module = module;
  }

private:
  /// A dump has a file for each module, and a kernel may have several for long pieces.
  std::string unusedName(const std::string &wanted) const {
    std::string name = wanted;
    const auto isTaken = [&](const Module &other) {
      return other.name == name && other.onHost == kernel.onHost;
    };
    for (int number = 2; llvm::any_of(plan.modules, isTaken); ++number)
      name = fmt::format("{}_{}", wanted, number);
    return name;
  }

  Plan &plan;
  Kernel &kernel;
  std::string heading;
  std::string includes =
      "#include \"kernels/common/Formats.h\"\n#include \"kernels/common/Shapes.h\"\n";
  std::string text;
  llvm::StringSet<> printed;
};

std::string headingOf(KernelOp op, const Tiles &tiles) {
  std::string heading = fmt::format("// The {} skeleton, with hooks as in kernels/common/Hook.h.\n",
                                    skeletonOf(op).str());
  if (!hooksOf(op).empty())
    heading += "// A hook gives the `Width` columns of a row, and reduces over runs of `Span`.\n";
  for (const auto &[name, value] : tiles)
    heading += fmt::format("// Decode's tile `{}` is {}.\n", asComment(name), value);
  const StringRef origin = firstLaunchOf(op).getOrigin().value_or("");
  if (!origin.empty())
    heading += "// Its first launch computes:\n";
  for (const StringRef scope : llvm::split(origin, "; "))
    if (!scope.empty())
      heading += fmt::format("//   {}\n", asComment(scope));
  return heading;
}

void writeModule(KernelOp op, const ScheduleRequest &request, Plan &plan, Kernel &kernel) {
  ModuleWriter module(plan, kernel, headingOf(op, request.tiles));
  const OperandNames operands(op, request.rounded.result);
  const int historyRing = kernels::historyRing(request.sequenceRows);
  std::string hooks = printPairHooks(op, operands);
  for (const MapOp map : hooksOf(op))
    hooks += printHook(map, operands, historyRing, !request.prefill);
  module.add(kernel.name, hooks, shapeOf(op), operands, request);

  SetVector<Value> histories;
  for (MapOp map : hooksOf(op))
    for (PastOp past : map.getOps<PastOp>())
      if (request.prefill && histories.insert(past.getHistory())) {
        const MapShape shape{{.name = RememberHookName,
                              .width = int(widthOf(past.getTensor())),
                              .reads = 1,
                              .stores = true},
                             kernels::MaxLag};
        const Tiles tiles = candidateTiles(shape, request.target).front();
        module.add(fmt::format("{}_history{}", kernel.name, histories.size()),
                   printRememberHook(past, operands, historyRing), shape, operands,
                   {request.target, tiles, true, request.rows});
      }

  module.finish(request.isShortPiece ? fmt::format("{}.prefill{}", kernel.name, request.rows)
                : request.prefill    ? kernel.name + ".prefill"
                : request.rows == 1  ? kernel.name
                                     : fmt::format("{}.rows{}", kernel.name, request.rows));
}

} // namespace

int emitKernel(KernelOp op, const Target &target, KernelUse use, Plan &plan) {
  Kernel kernel{.name = checkedName(op), .kind = skeletonOf(op).str()};
  kernel.onHost = plan.target.isCuda() && !target.isCuda();
  // Long prefill pieces run the CPU's kernels on the GPU. Those have default tiles, and no key to
  // tune them under.
  const bool isGuest = isOnHost(op) && target.isCuda();
  kernel.key = isGuest ? "" : tuningKeyOf(op);
  try {
    kernel.tiles = isGuest ? candidateTiles(shapeOf(op), target).front() : tilesOf(op);
    writeModule(op,
                {target, kernel.tiles, use.prefill, use.rows, use.isShortPiece,
                 plan.contract.sequenceRows, use.rounded},
                plan, kernel);
  } catch (const Error &error) {
    fail("kernel {}: {}", kernel.name, error.what());
  }
  kernel.candidates = candidateTiles(shapeOf(op), target);
  countTraffic(op, target, use, kernel);
  plan.kernels.push_back(std::move(kernel));
  return int(plan.kernels.size()) - 1;
}

int emitHelperKernel(Kernel kernel, const Schedule &schedule, Plan &plan) {
  const auto isIt = [&](const Kernel &other) { return other.name == kernel.name; };
  const auto index = int(llvm::find_if(plan.kernels, isIt) - plan.kernels.begin());
  if (index == int(plan.kernels.size())) {
    ModuleWriter module(plan, kernel);
    module.add(kernel.name, "", schedule, plan.target);
    module.finish(kernel.name);
    plan.kernels.push_back(std::move(kernel));
  }
  return index;
}

} // namespace mlxcel
