#include "codegen/BuildPlan.h"

#include "codegen/BindBuffers.h"
#include "codegen/EmitKernel.h"
#include "ir/Hooks.h"
#include "kernels/common/Arguments.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

/// Scoring takes fewer rows at a time than prefill, so that its logits stay within this.
constexpr int64_t ScoreLogitsBytes = 64 << 20;

bool isLogits(Value value) {
  OutputOp output = outputOf(value);
  return output && output.getName() == LogitsBuffer;
}

bool writesState(KernelOp kernel) {
  const auto check = [](Operation *op) {
    auto attention = dyn_cast<AttentionOp>(op);
    return isa<PastOp, RecurrenceOp>(op) || (attention && attention.getKey())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(check).wasInterrupted();
}

class PlanBuilder {
public:
  PlanBuilder(ModuleOp module, const Target &target) : symbols(module), buffers(plan) {
    plan.target = target;
  }

  void addEntry(EntryOp entry, int decodeRows) {
    // An entry that gives nothing out only fills state, and a drafter's step is never prefilled.
    const bool givesResults = !entry.getOps<OutputOp>().empty();
    for (int rows = 1; givesResults && rows <= std::min(decodeRows, kernels::MaxDecodeRows);
         rows *= 2)
      addProgram(entry, Mode::Decode, rows);
    if (givesResults && entry.getSymName() != MainEntry)
      return;
    addProgram(entry, Mode::Prefill, plan.target.prefillRows);
    for (OutputOp output : entry.getOps<OutputOp>())
      if (output.getName() == LogitsBuffer) {
        const auto fitting = int(ScoreLogitsBytes / sizeof(float) / widthOf(output.getValue()));
        addProgram(entry, Mode::Score, std::min(fitting, plan.target.prefillRows));
      }
  }

  Plan plan;

private:
  KernelOp kernelOf(LaunchOp launch) { return symbols.lookup<KernelOp>(launch.getKernel()); }

  /// Without logits, prefill has no use for what follows the last write of state.
  SmallVector<LaunchOp> launchesFor(EntryOp entry, Mode mode) {
    SmallVector<LaunchOp> launches = to_vector(entry.getOps<LaunchOp>());
    if (mode == Mode::Decode)
      return launches;
    DenseSet<Operation *> needed;
    const auto isWanted = [&](Value result) {
      return (outputOf(result) && (mode == Mode::Score || !isLogits(result))) ||
             llvm::any_of(result.getUsers(),
                          [&](Operation *user) { return needed.contains(user); });
    };
    for (LaunchOp launch : llvm::reverse(launches))
      if (writesState(kernelOf(launch)) || llvm::any_of(launch.getResults(), isWanted))
        needed.insert(launch);
    llvm::erase_if(launches, [&](LaunchOp launch) { return !needed.contains(launch); });
    return launches;
  }

  int kernelFor(KernelOp op, Mode mode, int rows) {
    // A prefill schedule serves any smaller number of rows.
    const bool prefill = mode != Mode::Decode;
    const auto roomy = emitted.find({op, true, plan.target.prefillRows});
    if (prefill && roomy != emitted.end())
      return roomy->second;
    const auto [entry, isNew] = emitted.try_emplace({op, prefill, rows});
    if (isNew)
      entry->second = emitKernel(op, plan.target, prefill, rows, plan);
    return entry->second;
  }

  void addProgram(EntryOp entry, Mode mode, int rows) {
    Program program{entry.getSymName().str(), mode, rows};
    for (LaunchOp launch : launchesFor(entry, mode)) {
      const int kernel = kernelFor(kernelOf(launch), mode, rows);
      if (llvm::any_of(launch.getResults(), isLogits))
        plan.kernels[kernel].category = "head";
      program.launches.push_back({kernel, buffers.operandsOf(launch, kernelOf(launch), rows)});
    }
    plan.programs.push_back(std::move(program));
  }

  SymbolTable symbols;
  BufferBinder buffers;
  std::map<std::tuple<Operation *, bool, int>, int> emitted;
};

} // namespace

Plan buildPlan(const IrModule &module, const CompileOptions &options) {
  PlanBuilder builder(module.op(), options.target);
  if (auto properties = module.op()->getAttrOfType<DictionaryAttr>(PropertiesAttribute))
    for (const NamedAttribute property : properties)
      if (auto value = dyn_cast<IntegerAttr>(property.getValue()))
        builder.plan.properties[property.getName().str()] = value.getValue().getSExtValue();
  for (const EntryOp entry : module.op().getOps<EntryOp>())
    builder.addEntry(entry, options.decodeRows);
  return std::move(builder.plan);
}

} // namespace mlxcel
