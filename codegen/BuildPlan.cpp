#include "codegen/BuildPlan.h"

#include "codegen/BindBuffers.h"
#include "codegen/EmitKernel.h"
#include "codegen/HostLaunches.h"
#include "codegen/Overlap.h"
#include "codegen/PieceLength.h"
#include "codegen/RoundPrograms.h"
#include "codegen/RoundedValues.h"
#include "ir/Hooks.h"
#include "ir/Placement.h"
#include "kernels/common/Arguments.h"
#include "runtime/plan/Names.h"
#include "runtime/plan/Vision.h"

#include <set>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

/// Scoring takes fewer rows at a time than prefill, so that its logits stay within this.
constexpr int64_t ScoreLogitsBytes = 64 << 20;

/// The rows of a GPU's programs for short pieces. With fast memory, expanding the weights soon
/// pays.
std::vector<int> shortPieces(const Target &target) {
  return target.hasFastMemory() ? std::vector{16, 64} : std::vector{16, 64, 256};
}

/// cuBLASLt takes bfloat16 as it is, and is quicker once the rows outnumber a decode step's.
bool multipliesShortPiece(KernelOp kernel, const Target &target, int rows) {
  const auto isExpanded = [](MatmulOp matmul) {
    return matmul.getIds() || matmul.getWeight().getType().getFormat() != "bf16";
  };
  auto matmuls = kernel.getOps<MatmulOp>();
  return target.isCuda() && rows <= shortPieces(target).back() && rows < target.prefillRows &&
         (rows <= kernels::MaxStepRows ? !matmuls.empty() : llvm::any_of(matmuls, isExpanded));
}

bool isLogits(Value value) {
  OutputOp output = outputOf(value);
  return output && output.getName() == LogitsBuffer;
}

/// From an origin such as "layers.3.norm: rms_norm; layers.3.mlp: matmul silu".
std::string lastScopeOf(LaunchOp launch) {
  const StringRef origin = launch.getOrigin().value_or("");
  return origin.substr(origin.rfind(';') + 1).split(':').first.trim().str();
}

bool writesState(KernelOp kernel) {
  const auto check = [](Operation *op) {
    auto attention = dyn_cast<AttentionOp>(op);
    return isa<PastOp, TopRunsOp, RecurrenceOp>(op) || (attention && attention.getKey())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(check).wasInterrupted();
}

Launch::Action actionOf(KernelOp kernel) {
  auto collect = dyn_cast_or_null<CollectOp>(mainAnchor(kernel).getOperation());
  if (!collect)
    return Launch::Run();
  return Launch::Collect{operandIndex(collect.getInput()), widthOf(collect.getInput())};
}

class PlanBuilder {
public:
  PlanBuilder(ModuleOp module, const Target &target) : symbols(module), buffers(plan) {
    plan.target = target;
  }

  /// By all of the model but what it gives out: its head, and any projection for a drafter. A
  /// drafter must not change where a prompt is cut, and it does change where prefill stops.
  void choosePieceLength(EntryOp model) {
    std::vector<KernelShape> shapes;
    for (LaunchOp launch : model.getOps<LaunchOp>())
      if (llvm::none_of(launch.getResults(), isLogits) &&
          !llvm::all_of(launch->getUsers(), llvm::IsaPred<OutputOp>))
        shapes.push_back(shapeOf(kernelOf(launch)));
    const auto [usual, longest] = pieceLengths(shapes, plan.target);
    plan.target.prefillRows = std::max(usual, plan.wholePictureRows());
    // With weights on the CPU, the GPU has no memory to spare.
    rowsOnDemand = usesHost(model) ? 0 : longest;
  }

  void addEntry(EntryOp entry, Entry::Kind kind, int decodeRows) {
    buffers.markPieces(launchesFor(entry, Mode::Prefill));
    if (kind == Entry::Kind::Encode || kind == Entry::Kind::Pool) {
      const int64_t patches =
          kind == Entry::Kind::Pool ? plan.properties.at(BlockPatchesProperty) : 1;
      addProgram(entry, {kind, Mode::Prefill, int(plan.target.prefillRows / patches)});
      plan.entries.push_back({kind, portsOf<InputOp>(entry), portsOf<OutputOp>(entry)});
      return;
    }
    // One that gives nothing out only fills state.
    if (kind != Entry::Kind::DraftContext && !entry.getOps<OutputOp>().empty())
      for (int rows = 1; rows <= std::min(decodeRows, kernels::MaxStepRows); rows *= 2)
        addProgram(entry, {kind, Mode::Decode, rows});
    if (const int widest = plan.mostRows(kind, Mode::Decode);
        kind == Entry::Kind::Generate && widest > 0 && widest < plan.tailRows)
      addProgram(entry, {kind, Mode::Decode, plan.tailRows});
    if (kind == Entry::Kind::Generate || kind == Entry::Kind::DraftContext)
      addPieces(entry, {kind, Mode::Prefill, plan.target.prefillRows});
    for (OutputOp output : entry.getOps<OutputOp>())
      if (kind == Entry::Kind::Generate && output.getName() == LogitsBuffer) {
        const auto fitting = int(ScoreLogitsBytes / sizeof(float) / widthOf(output.getValue()));
        addPieces(entry, {kind, Mode::Score, std::min(fitting, plan.target.prefillRows)});
      }
    plan.entries.push_back({kind, portsOf<InputOp>(entry), portsOf<OutputOp>(entry)});
  }

  /// After all the other programs, so that none of them takes its kernels, and with those its
  /// needs.
  void addLongPieces(EntryOp model) {
    constexpr const char *Arena = "long_pieces";
    if (rowsOnDemand <= plan.target.prefillRows)
      return;
    const uint64_t usualScratch = plan.scratchBytes;
    buffers.useArena(Arena);
    addProgram(model, {Entry::Kind::Generate, Mode::Prefill, rowsOnDemand});
    const int index = buffers.reserve(Arena, 0);
    Buffer &arena = plan.buffers[index];
    arena.role = Buffer::Role::LongPieces;
    plan.programs.back().ownScratch = {index, arena.bytes};
    arena.bytes += std::exchange(plan.scratchBytes, usualScratch);
  }

  void addCache(ModuleOp module) { addAdmitProgram(module, plan, buffers); }

  Plan plan;

private:
  KernelOp kernelOf(LaunchOp launch) { return symbols.lookup<KernelOp>(launch.getKernel()); }

  bool usesHost(EntryOp entry) {
    return llvm::any_of(entry.getOps<LaunchOp>(),
                        [&](LaunchOp launch) { return isOnHost(kernelOf(launch)); });
  }

  /// Whether it computes the logits, or the part of them that a rank then collects.
  bool isHead(LaunchOp launch) {
    const auto collects = [&](LaunchOp one) { return !kernelOf(one).getOps<CollectOp>().empty(); };
    const auto collectsLogits = [&](Operation *user) {
      auto next = dyn_cast<LaunchOp>(user);
      return next && collects(next) && llvm::any_of(next.getResults(), isLogits);
    };
    return !collects(launch) && (llvm::any_of(launch.getResults(), isLogits) ||
                                 llvm::any_of(launch->getUsers(), collectsLogits));
  }

  /// An input that no launch reads has no buffer.
  template <typename PortOp>
  std::vector<Entry::Port> portsOf(EntryOp entry) const {
    std::vector<Entry::Port> ports;
    for (PortOp op : entry.getOps<PortOp>())
      if (const int buffer = plan.findBuffer(op.getName()); buffer >= 0)
        ports.push_back({portRoleNamed(op.getName()), buffer});
    return ports;
  }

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

  bool runsOnHost(KernelOp op, bool fetches) const {
    return plan.target.isCuda() && isOnHost(op) && !(fetches && op.getOps<HashGatherOp>().empty());
  }

  /// Scoring takes prefill's own kernels, so that it rounds as generation does. What it alone runs,
  /// such as the head, is not worth compiling for each length.
  bool isShortPiece(KernelOp op, const Program &program) const {
    return program.mode == Mode::Score
               ? emitted.contains({op, false, {{}, true, true, program.rows}})
               : program.mode == Mode::Prefill &&
                     multipliesShortPiece(op, plan.target, program.rows);
  }

  RoundedOperands roundedOperands(LaunchOp launch, const Program &program, bool fetches) {
    if (!plan.target.isCuda() || program.mode == Mode::Decode)
      return {};
    return roundedOperandsOf(launch, [&](LaunchOp each) -> KernelOp {
      KernelOp op = kernelOf(each);
      return runsOnHost(op, fetches) || isShortPiece(op, program) ? nullptr : op;
    });
  }

  int kernelFor(LaunchOp launch, const Program &program, bool fetches) {
    KernelOp op = kernelOf(launch);
    const bool onHost = runsOnHost(op, fetches);
    const Target target = onHost ? cpuTarget() : plan.target;
    const KernelUse use{.rounded = roundedOperands(launch, program, fetches),
                        .prefill = program.mode != Mode::Decode,
                        .isShortPiece = !onHost && isShortPiece(op, program),
                        .rows = program.rows};
    // Any other prefill schedule serves a smaller number of rows as well as its own.
    const auto roomy = emitted.lower_bound({op, onHost, use});
    if (use.prefill && !use.isShortPiece &&
        roomy != emitted.lower_bound({op, onHost, {use.rounded, true, false, INT_MAX}}))
      return roomy->second;
    const auto [entry, isNew] = emitted.try_emplace({op, onHost, use});
    if (isNew)
      entry->second = emitKernel(op, target, use, plan);
    return entry->second;
  }

  /// With weights on the CPU, long pieces fetch them and short ones have a program that does not.
  void addPieces(EntryOp entry, const Program &longest) {
    const int hostRows = plan.target.isCuda() ? longestHostPiece(entry, symbols) : 0;
    std::set<int, std::greater<>> lengths = {longest.rows, hostRows};
    if (plan.target.isCuda())
      for (const int rows : shortPieces(plan.target))
        lengths.insert(rows);
    for (const int rows : lengths)
      if (rows > 0 && rows <= longest.rows)
        addProgram(entry, {longest.entry, longest.mode, rows}, /*fetches=*/rows > hostRows);
  }

  /// Its products must have a decode step's bits, and the logits must be the step's alone.
  bool canJoinSteps(EntryOp entry, const Program &program) {
    const auto isAlike = [&](LaunchOp launch) {
      KernelOp op = kernelOf(launch);
      return llvm::none_of(launch.getResults(), isLogits) &&
             (op.getOps<MatmulOp>().empty() || multipliesShortPiece(op, plan.target, program.rows));
    };
    return plan.target.isCuda() && program.entry == Entry::Kind::Generate &&
           program.mode == Mode::Prefill &&
           llvm::all_of(launchesFor(entry, Mode::Prefill), isAlike) && !usesHost(entry);
  }

  /// Gives `program` its launches.
  void addProgram(EntryOp entry, Program program, bool fetches = false) {
    const Mode mode = program.mode;
    const int rows = program.rows;
    HandOverWriter handOvers(plan, buffers, program);
    OverlapWriter overlaps(entry, plan, program);
    for (LaunchOp launch : launchesFor(entry, mode)) {
      KernelOp op = kernelOf(launch);
      const bool placedOnHost = plan.target.isCuda() && isOnHost(op);
      const int kernel = kernelFor(launch, program, fetches);
      if (isHead(launch))
        plan.kernels[kernel].category = "head";
      if (plan.kernels[kernel].onHost) {
        handOvers.addHostLaunch(launch, op, kernel);
        overlaps.addHostLaunch(launch);
        continue;
      }
      handOvers.prepareFor(launch);
      const std::vector<Operand> operands = placedOnHost
                                                ? fetchOperands(launch, op, plan, buffers, program)
                                                : buffers.operandsOf(launch, op, rows);
      program.launches.push_back({kernel, operands, actionOf(op), overlaps.addDeviceLaunch(launch),
                                  overlaps.numberOf(launch),
                                  mode == Mode::Decode ? lastScopeOf(launch) : ""});
    }
    handOvers.prepareFor(nullptr);
    program.joinsSteps = canJoinSteps(entry, program);
    plan.programs.push_back(std::move(program));
  }

  SymbolTable symbols;
  BufferBinder buffers;
  int rowsOnDemand = 0; // Of a piece: see PieceLength.h.
  std::map<std::tuple<Operation *, bool, KernelUse>, int> emitted;
};

} // namespace

Plan buildPlan(const IrModule &module, const CompileOptions &options) {
  PlanBuilder builder(module.op(), options.target);
  builder.plan.tailRows = options.tailRows;
  builder.plan.contract.sequenceRows = options.sequenceRows;
  if (auto properties = module.op()->getAttrOfType<DictionaryAttr>(PropertiesAttribute))
    for (const NamedAttribute property : properties)
      if (auto value = dyn_cast<IntegerAttr>(property.getValue()))
        builder.plan.properties[property.getName().str()] = value.getValue().getSExtValue();
  // A tower's module has none.
  const auto models = llvm::make_filter_range(module.op().getOps<EntryOp>(), [](EntryOp entry) {
    return entryKindNamed(entry.getSymName()) == Entry::Kind::Generate;
  });
  for (EntryOp model : models)
    builder.choosePieceLength(model);
  for (EntryOp entry : module.op().getOps<EntryOp>())
    if (const auto kind = entryKindNamed(entry.getSymName()))
      builder.addEntry(entry, *kind, options.decodeRows);
  for (EntryOp model : models)
    addSettleProgram(model, builder.plan);
  addSteerProgram(builder.plan);
  builder.addCache(module.op());
  for (EntryOp model : models)
    builder.addLongPieces(model);
  builder.plan.addEngineBuffers();
  return std::move(builder.plan);
}

} // namespace mlxcel
