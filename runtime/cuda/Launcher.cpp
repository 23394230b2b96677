#include "runtime/cuda/Launcher.h"

#include "runtime/cuda/Group.h"
#include "runtime/cuda/HostExperts.h"
#include "runtime/support/Error.h"

namespace mlxcel::cuda {
namespace {

CUfunction loadFunction(const Function &function, CUmodule module) {
  CUfunction loaded = nullptr;
  driver().cuModuleGetFunction(&loaded, module, function.name.c_str());
  if (function.sharedBytes)
    driver().cuFuncSetAttribute(loaded, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                function.sharedBytes);
  // An SM must drain to change its split of L1 and shared memory. With one split for all, a kernel
  // can start beside its predecessor.
  driver().cuFuncSetAttribute(loaded, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                              CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  return loaded;
}

/// Runs `action`, and says which kernel an error was about.
auto naming(const std::string &kernel, const auto &action) {
  try {
    return action();
  } catch (const Error &error) {
    fail("{}, at kernel {}", error.what(), kernel);
  }
}

LaunchShape launchShape(const Function &function, int rowCount, bool dependent) {
  const auto extent = [&](int axis) { return unsigned(function.grid[axis].at(rowCount)); };
  return {{extent(0), extent(1), extent(2)},
          unsigned(function.threads),
          unsigned(function.sharedBytes),
          dependent};
}

} // namespace

Launcher::Launcher(const Plan &plan, Capacity capacity, const DeviceBuffers &buffers,
                   const SampledTokens &sampled, const PinnedMemory &maskBoard, HostExperts *host,
                   const Group *group)
    : plan(plan), buffers(buffers), host(host), group(group),
      common{.context = capacity.context,
             .scratch = buffers.scratch(),
             .counters = buffers.counters(),
             .sampled = sampled.deviceTable(),
             .masks = reinterpret_cast<kernels::MaskBoard *>(maskBoard.deviceData()),
             .logprobs = sampled.deviceReports()} {
  if (const int table = plan.findBuffer(Buffer::Role::PageTable); table >= 0)
    common.pages = reinterpret_cast<const int *>(buffers.address(table));
  for (const Module &module : plan.modules)
    modules.push_back(naming(module.name, [&] {
      return module.onHost ? nullptr : loadModule(readFile(module.binary));
    }));
  for (const Function &function : plan.functions) {
    CUmodule module = modules[function.module].get();
    functions.push_back(
        naming(function.name, [&] { return module ? loadFunction(function, module) : nullptr; }));
  }
}

kernels::Arguments Launcher::withTables(std::byte *tables, int rowCount) const {
  kernels::Arguments args = common;
  args.rowCount = rowCount;
  StepTables::bind(args, tables);
  return args;
}

kernels::Arguments Launcher::argumentsOf(const Program &program, int rowCount) const {
  kernels::Arguments args = withTables(buffers.step(), rowCount);
  if (program.ownScratch)
    args.scratch = buffers.address(program.ownScratch->buffer) + program.ownScratch->offset;
  return args;
}

kernels::Arguments Launcher::withOperands(kernels::Arguments args, const Launch &launch) const {
  void **slot = args.operand;
  for (const Operand &operand : launch.operands) {
    std::byte *buffer = buffers.address(operand.buffer);
    *slot++ = buffer ? buffer + operand.offset : nullptr;
  }
  return args;
}

GemmCall Launcher::gemmCall(const Gemm &gemm, const kernels::Arguments &args) const {
  const auto start = [&](int operand) {
    return static_cast<std::byte *>(operand < 0 ? args.scratch : args.operand[operand]);
  };
  return {&gemm,
          start(gemm.weightOperand) + gemm.weightOffset,
          start(gemm.inputOperand) + gemm.inputOffset,
          start(gemm.resultOperand) + gemm.resultOffset,
          args.rowCount,
          gemm.addendOperand < 0 ? nullptr : start(gemm.addendOperand) + gemm.resultOffset};
}

void Launcher::enqueuePhases(const Kernel &kernel, kernels::Arguments &args, Queue &queue) const {
  for (const Phase &phase : kernel.phases) {
    const bool dependent = plan.target.dependentLaunch && queue.endsInOurKernel;
    if (!phase.gemm)
      launchKernel(functions[phase.function],
                   launchShape(plan.functions[phase.function], args.rowCount, dependent), &args,
                   queue.stream);
    else if (queue.blas)
      queue.blas->multiply(gemmCall(*phase.gemm, args), queue.stream);
    else
      fail("a decode program cannot call cuBLASLt");
    queue.endsInOurKernel = !phase.gemm;
  }
}

void Launcher::enqueueLaunch(const Launch &launch, kernels::Arguments args, Queue &queue) const {
  const Kernel &kernel = plan.kernels[launch.kernel];
  queue.endsInOurKernel &= launch.overlapsPredecessor;
  if (launch.is<Launch::Send>()) {
    args.scratch = host->deviceLink();
    enqueuePhases(kernel, args, queue);
    queue.endsInOurKernel = !host->afterSend(queue.stream);
  } else if (launch.is<Launch::Receive>()) {
    args.scratch = host->deviceLink();
    queue.endsInOurKernel &= !host->beforeReceive(queue.stream);
    enqueuePhases(kernel, args, queue);
  } else if (launch.is<Launch::Fetch>()) {
    queue.endsInOurKernel = false;
    host->fetch(launch, args.operand[1], queue.stream, [&] { enqueuePhases(kernel, args, queue); });
    queue.endsInOurKernel = false; // The next kernel loads its weights before it waits.
  } else {
    if (const auto *collect = std::get_if<Launch::Collect>(&launch.action)) {
      if (!group)
        fail("its plan names no other ranks to collect from");
      group->gather(args.operand[collect->operand], args.scratch, args.rowCount * collect->width,
                    queue.stream);
      queue.endsInOurKernel = false;
    }
    enqueuePhases(kernel, args, queue);
  }
}

void Launcher::enqueueProgram(const Program &program, const kernels::Arguments &step,
                              Queue queue) const {
  for (const Launch &launch : program.launches)
    if (const Kernel &kernel = plan.kernels[launch.kernel]; !kernel.onHost)
      naming(kernel.name, [&] { enqueueLaunch(launch, withOperands(step, launch), queue); });
}

void Launcher::enqueue(const Program &program, int rowCount, CUstream stream, Blas *blas) const {
  enqueueProgram(program, argumentsOf(program, rowCount), {stream, blas});
}

void Launcher::enqueue(const Round &round, const PinnedMemory &report, CUstream stream) const {
  for (const Round::Stage &stage : round.stages) {
    kernels::Arguments args = withTables(buffers.step(), stage.rows);
    args.round = reinterpret_cast<kernels::RoundBoard *>(buffers.roundBoard());
    args.report = reinterpret_cast<kernels::RoundReport *>(report.deviceData());
    args.turn = {stage.turn, stage.link};
    // The host sees no token until the last stage passes it on.
    if (stage.program->entry != Entry::Kind::Steer)
      args.sampled = reinterpret_cast<SampledTokens::Table>(buffers.roundBoard() +
                                                            offsetof(kernels::RoundBoard, sampled));
    enqueueProgram(*stage.program, args, {stream, nullptr});
  }
}

void Launcher::enqueue(const JointProgram &program, int pieceRows, int stepRows,
                       std::byte *jointTables, CUstream stream) const {
  Queue queue{stream, nullptr};
  const kernels::Arguments step = withTables(buffers.step(), program.decode->rows);
  const kernels::Arguments both = withTables(jointTables, pieceRows + stepRows);
  kernels::Arguments piece = both;
  piece.rowCount = pieceRows;
  for (const JointLaunch &each : program.launches) {
    using enum JointLaunch::Rows;
    const kernels::Arguments &rows = each.rows == Both ? both : each.rows == Piece ? piece : step;
    naming(plan.kernels[each.launch.kernel].name,
           [&] { enqueueLaunch(each.launch, withOperands(rows, each.launch), queue); });
  }
}

std::vector<GemmCall> Launcher::gemmCalls() const {
  std::vector<GemmCall> calls;
  for (const Program &program : plan.programs)
    for (const Launch &launch : program.launches)
      for (const Phase &phase : plan.kernels[launch.kernel].phases)
        if (phase.gemm)
          calls.push_back(
              gemmCall(*phase.gemm, withOperands(argumentsOf(program, program.rows), launch)));
  return calls;
}

} // namespace mlxcel::cuda
