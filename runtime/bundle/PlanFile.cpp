#include "runtime/bundle/PlanFile.h"

#include "kernels/common/Arguments.h"
#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Binaries.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Version1.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <sys/utsname.h>

#include <algorithm>

namespace mlxcel {

namespace {

std::string hostIsaName(const std::string &isa) {
  utsname system{};
  uname(&system);
  return fmt::format("{} {}", system.machine, isa);
}

void require(bool holds, std::string_view what, std::string_view name) {
  if (!holds)
    fail("it is damaged: {} '{}' is not valid", what, printable(name));
}

template <typename Container>
bool isIndex(int index, const Container &container) {
  return index >= 0 && size_t(index) < container.size();
}

bool isValid(const Buffer &buffer, const PlanOrigin &origin) {
  using enum Buffer::Kind;
  if (buffer.kind != Weight && buffer.kind != Parameter && buffer.kind != CachedExperts)
    return buffer.kind >= Constant && buffer.kind <= ExpertTable;
  const TensorSlice &slice = buffer.slice;
  return isIndex(slice.checkpoint, origin.fingerprints) && slice.format.isSupported() &&
         std::min({slice.experts, slice.firstRow, slice.rows, slice.columns}) >= 0 &&
         slice.expertShare.isValidFor(slice.experts) && slice.rowShare.isValidFor(slice.rows) &&
         slice.columnShare.isValidFor(slice.columns);
}

bool isValid(const Launch &launch, const Plan &plan) {
  if (const auto *fetch = std::get_if<Launch::Fetch>(&launch.action);
      fetch && (fetch->experts < 1 || launch.operands.size() < 3))
    return false;
  if (const auto *collect = std::get_if<Launch::Collect>(&launch.action);
      collect && (collect->width < 1 || !isIndex(collect->operand, launch.operands)))
    return false;
  if (!isIndex(launch.kernel, plan.kernels) || launch.operands.size() > kernels::MaxOperands)
    return false;
  for (const Phase &phase : plan.kernels[launch.kernel].phases)
    if (phase.gemm &&
        std::max({phase.gemm->weightOperand, phase.gemm->resultOperand, phase.gemm->addendOperand,
                  phase.gemm->inputOperand}) >= int(launch.operands.size()))
      return false;
  return std::ranges::all_of(launch.operands, [&](const Operand &operand) {
    return isIndex(operand.buffer, plan.buffers);
  });
}

void validate(const Contract &contract) {
  const Contract own = Contract::current();
  if (contract.argumentBytes > own.argumentBytes || contract.weightLayout > own.weightLayout)
    fail("its kernels need a later version of mlxcel");
  const auto isWithin = [](int value, int most) { return value > 0 && value <= most; };
  require(
      isWithin(contract.sequenceRows, std::min(contract.sampledStride, kernels::MaxSequenceRows)) &&
          isWithin(contract.sampledStride, 1 << 16) &&
          isWithin(contract.mailboxWordsPerRow, 1 << 24),
      "the plan's", "contract");
}

void validate(const StoredPlan &stored) {
  const Plan &plan = stored.plan;
  validate(plan.contract);
  for (const Entry &entry : plan.entries)
    for (const auto *ports : {&entry.inputs, &entry.outputs})
      for (const Entry::Port &port : *ports)
        require(isIndex(port.buffer, plan.buffers), "an entry's", "port");
  Target asked = stored.origin.options.target;
  asked.prefillRows =
      std::min(std::max(asked.prefillRows, plan.wholePictureRows()), plan.target.prefillRows);
  require(plan.target == asked, "target", plan.target.name);
  for (const Buffer &buffer : plan.buffers)
    require(isValid(buffer, stored.origin), "buffer", buffer.name);
  for (const Module &module : plan.modules)
    require(isBinaryName(module.binary), "module", module.name);
  for (const Function &function : plan.functions)
    require(isIndex(function.module, plan.modules), "function", function.name);
  for (const Kernel &kernel : plan.kernels)
    for (const Phase &phase : kernel.phases)
      require(phase.gemm || isIndex(phase.function, plan.functions), "kernel", kernel.name);
  for (const Program &program : plan.programs) {
    require(program.mode >= Mode::Decode && program.mode <= Mode::Move && program.rows > 0 &&
                (program.mode != Mode::Decode || program.rows <= plan.contract.sampledStride),
            "a program of rows", std::to_string(program.rows));
    if (const std::optional<Operand> &scratch = program.ownScratch)
      require(isIndex(scratch->buffer, plan.buffers) &&
                  plan.buffers[scratch->buffer].growsOnDemand(),
              "a program's", "scratch");
    for (const Launch &launch : program.launches)
      require(isValid(launch, plan), "a launch of kernel", std::to_string(launch.kernel));
  }
  const int segmentRows =
      std::min(plan.contract.sequenceRows, plan.mostRows(Entry::Kind::Generate, Mode::Decode));
  require(plan.tailRows >= 1 && plan.tailRows <= std::max(segmentRows, 1), "a tail of rows",
          std::to_string(plan.tailRows));
}

std::string whyTargetIsUnfit(const Target &stored, const Target &wanted) {
  const bool isScheduled = wanted.isCuda() && wanted.name != wanted.isa;
  if (stored.isCuda() != wanted.isCuda() || (wanted.isCuda() && stored.isa != wanted.isa))
    return fmt::format("it is for {}", printable(stored.deviceName()));
  if (isScheduled && stored.name != wanted.name)
    return fmt::format("it has the schedule of {}", printable(stored.name));
  if (stored.sharedBytesPerBlock > wanted.sharedBytesPerBlock ||
      stored.dependentLaunch > wanted.dependentLaunch)
    return "it needs features that this GPU lacks";
  if (stored.fuseRouting && !wanted.fuseRouting)
    return "its routing is fused";
  return {};
}

} // namespace

PlanOrigin originOf(std::span<const Checkpoint *const> checkpoints, const CompileOptions &options) {
  PlanOrigin origin{.options = options};
  for (const Checkpoint *checkpoint : checkpoints)
    origin.fingerprints.push_back(checkpoint->fingerprint());
  // Only the compiler finds out whether a GPU's plan needs the CPU.
  origin.hostIsa = hostIsaName(options.target.isCuda() ? cpuTarget().isa : options.target.isa);
  if (options.target.isCuda())
    origin.cudaLibrary = fileIdentity(environmentText("MLXCEL_CUDA_LIBRARY"));
  return origin;
}

std::string whyUnfit(const PlanOrigin &stored, const PlanOrigin &wanted) {
  const CompileOptions &has = stored.options, &needs = wanted.options;
  if (std::string why = whyTargetIsUnfit(has.target, needs.target); !why.empty())
    return why;
  if ((has.vision == Vision::Tower) != (needs.vision == Vision::Tower))
    return has.vision == Vision::Tower ? "it is a tower's" : "it is no tower's";
  if (has.vision == Vision::Tower && has.target.prefillRows < needs.target.prefillRows)
    return fmt::format("it takes at most {} patches", has.target.prefillRows);
  if (has.drafter != needs.drafter && (!needs.drafter.empty() || stored.fingerprints.size() > 1))
    return has.drafter.empty() ? "it has no drafter"
                               : fmt::format("its drafter is {}", printable(has.drafter));
  if (stored.fingerprints != wanted.fingerprints)
    return "the checkpoint's config or tensors are not those that it was compiled for";
  if (has.cpuExpertLayers != needs.cpuExpertLayers || has.cachesExperts != needs.cachesExperts)
    return "it places the experts differently";
  if (has.cpuDenseLayers != needs.cpuDenseLayers)
    return fmt::format("it keeps {} layers' MLPs on the CPU", has.cpuDenseLayers);
  if (has.rank != needs.rank || has.ranks != needs.ranks)
    return has.ranks > 1 ? fmt::format("it is for rank {} of {}", has.rank, has.ranks)
                         : "it is for one GPU alone";
  if (has.kvCache != needs.kvCache)
    return fmt::format("its KV cache is {}", printable(has.kvCache));
  if (has.fuse && !needs.fuse)
    return "it is fused";
  if (has.decodeRows < needs.decodeRows)
    return fmt::format("it decodes at most {} rows", has.decodeRows);
  if (stored.cudaLibrary != wanted.cudaLibrary)
    return "it was compiled under another MLXCEL_CUDA_LIBRARY";

  // A CPU plan names its own instruction set, and so its weights' layout. The experts of a GPU's
  // plan are laid out for the best that the machine has.
  const auto matches = [&](const std::string &isa) { return hostIsaName(isa) == stored.hostIsa; };
  if (!stored.hostIsa.empty() && stored.hostIsa != wanted.hostIsa &&
      (has.target.isCuda() || std::ranges::none_of(cpuInstructionSets(), matches)))
    return fmt::format("its CPU kernels are for {}, not {}", printable(stored.hostIsa),
                       wanted.hostIsa);
  return {};
}

std::string serializePlan(StoredPlan stored) {
  for (Module &module : stored.plan.modules) {
    module.source.clear();
    module.binary = Path(module.binary).filename();
  }
  for (Kernel &kernel : stored.plan.kernels)
    kernel.candidates.clear();
  stored.ir.clear();
  return archive("plan", stored);
}

StoredPlan parsePlan(std::string_view bytes) {
  const Envelope envelope = openEnvelope("plan", bytes);
  StoredPlan stored = envelope.version == "1" ? readVersion1Plan(envelope.fields)
                                              : unarchive<StoredPlan>("plan", bytes);
  validate(stored);
  return stored;
}

void locateBinaries(Plan &plan, std::span<const Path> folders) {
  for (Module &module : plan.modules) {
    const std::optional<Path> path = findBinary(module.binary, folders);
    if (!path)
      fail("{} is missing or damaged", (folders.front() / module.binary).string());
    module.binary = *path;
  }
}

} // namespace mlxcel
