// One stream carries everything. A decode program is a graph, captured once; prefill is launched
// kernel by kernel, since its grids follow the length of the piece. So is a step that joins a
// piece. A round's graph is captured when a round of its shape first runs.
#include "runtime/cuda/CudaExecutor.h"

#include "runtime/cuda/HostExperts.h"
#include "runtime/cuda/Launcher.h"
#include "runtime/cuda/StagingRing.h"
#include "runtime/cuda/Timeline.h"
#include "runtime/cuda/Upload.h"
#include "runtime/plan/Placement.h"
#include "runtime/plan/TokenMasks.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <list>

namespace mlxcel::cuda {
namespace {

/// A server's batches come in many shapes, and each graph holds some of the GPU's memory.
constexpr size_t MostRoundGraphs = 128;

struct RoundGraph {
  std::vector<Round::Stage> stages;
  Owned<CUgraphExec> graph;
};

bool usesBlas(const Plan &plan) {
  return std::ranges::any_of(plan.kernels, [](const Kernel &kernel) {
    return std::ranges::any_of(kernel.phases, [](const Phase &phase) { return bool(phase.gemm); });
  });
}

class CudaExecutor final : public Executor {
public:
  CudaExecutor(const Context &context, const Plan &plan, Capacity capacity,
               std::unique_ptr<HostExperts> experts, const Group *group)
      : context(context), plan(plan), capacity(capacity), tables(plan), masks(plan),
        host(std::move(experts)),
        buffers(
            plan, capacity,
            [&](int buffer) { return host ? host->deviceAddressOf(buffer) : nullptr; }, stream),
        sampled(plan.contract.sampledStride),
        launcher(plan, capacity, buffers, sampled, maskBoard, host.get(), group) {}

  ~CudaExecutor() override {
    context.enter();
    const bool isHostStuck = host && !host->stop();
    stream.drain();
    if (cache())
      cache()->drain();
    if (isHostStuck)
      std::ignore = host.release(); // Its thread may yet wake.
  }

  void load(std::span<const Checkpoint *const> checkpoints) {
    if (host)
      host->connect(stream,
                    [&](const Program &probe) { launcher.enqueue(probe, 0, stream, nullptr); });
    // Capturing needs only addresses. It comes first, so that cuBLASLt can load during the upload.
    captureGraphs();
    if (usesBlas(plan))
      blas = std::make_unique<Blas>(context, launcher.gemmCalls());
    uploadWeights(context, plan, checkpoints, buffers);
    if (cache())
      cache()->fill(launcher, buffers);
  }

  void submit(const Program &program, const Step &step) override {
    makeRoomFor(plan, program);
    // A graph's grids are fixed, so it runs on all its rows.
    const bool isGraph = program.mode == Mode::Decode;
    upload(step, program, isGraph ? program.rows : step.size());
    advancing = isGraph ? &program : nullptr;
    if (isGraph)
      return replay(program);
    announce(program, realRows);
    launcher.enqueue(program, realRows, stream, blas.get());
    if (cache() && std::ranges::any_of(program.launches, &Launch::is<Launch::Fetch>))
      cache()->evictNothingDuring(stream);
  }

  void submitJoint(const JointProgram &program, const Step &piece, const Step &step) override {
    const std::vector<std::byte> both = StepTables::packJoint(piece, step, capacity);
    std::byte *const afterStep =
        buffers.step() + upload(step, *program.decode, program.decode->rows);
    advancing = nullptr;
    staging.upload(afterStep, both, stream);
    sampled.expect(realRows);
    if (const std::shared_ptr<Trace> trace = tracing.lock()) {
      Program &launched = trace->joint.emplace_back();
      for (const JointLaunch &each : program.launches)
        launched.launches.push_back(each.launch);
      trace->submitted.push_back(&launched);
    }
    launcher.enqueue(program, piece.size(), step.size(), afterStep, stream);
  }

  bool submitRound(const Round &round, const Step &step) override {
    upload(step, *round.stages[0].program, round.stages[0].rows);
    advancing = nullptr;
    kernels::RoundOrders orders = round.orders;
    orders.ticket = sampled.nextTicket();
    staging.upload(buffers.roundBoard(), std::as_bytes(std::span(&orders, 1)), stream);

    auto found = std::ranges::find(roundGraphs, round.stages, &RoundGraph::stages);
    const bool wasCaptured = found != roundGraphs.end();
    if (wasCaptured)
      roundGraphs.splice(roundGraphs.begin(), roundGraphs, found);
    else
      roundGraphs.push_front(
          {round.stages, stream.capture([&] { launcher.enqueue(round, report, stream); })});
    if (roundGraphs.size() > MostRoundGraphs)
      roundGraphs.pop_back();
    sampled.expect(realRows);
    for (const Round::Stage &stage : round.stages)
      announce(*stage.program, stage.rows);
    stream.launch(roundGraphs.front().graph);
    return wasCaptured;
  }

  const kernels::RoundReport &roundReport() const override {
    return *reinterpret_cast<const kernels::RoundReport *>(report.data());
  }

  void submitAdvanced(const Program &program) override {
    if (&program != advancing)
      fail("only the decode program just submitted can be advanced");
    context.enter();
    advancedTicket = sampled.nextTicket();
    replay(program);
  }

  bool giveMasks(std::span<const TokenMask> given) override {
    return masks.post(maskBoard.data(), given, advancedTicket);
  }

  std::vector<int> collect() override {
    context.enter();
    if (!host || uncollectedHandOvers.empty())
      return sampled.collect(stream);
    awaitHost(uncollectedHandOvers.front());
    uncollectedHandOvers.pop_front();
    std::vector<int> tokens = sampled.collect(stream);
    host->worker().check();
    return tokens;
  }

  std::span<const kernels::LogprobReport> logprobReports() const override {
    if (size_t(plan.contract.argumentBytes) <= offsetof(kernels::Arguments, logprobs))
      return {};
    return sampled.collectedReports();
  }

  bool isAsynchronous() const override { return true; }

  void finish() override {
    context.enter();
    awaitHost(lastHandOver);
    driver().cuStreamSynchronize(stream);
    if (host)
      host->worker().check();
  }

  bool commit(int buffer, uint64_t bytes) override {
    context.enter();
    return buffers.commit(buffer, bytes);
  }

  void finishLoading() override {
    if (blas)
      blas->requireLoaded();
  }

  void write(BufferRange to, std::span<const std::byte> bytes) override {
    context.enter();
    staging.upload(buffers.checkedAddress(to, bytes.size()), bytes, stream);
  }

  void read(BufferRange from, std::span<std::byte> bytes) override {
    context.enter();
    const CUdeviceptr source = deviceAddress(buffers.checkedAddress(from, bytes.size()));
    awaitHost(lastHandOver);
    if (!bytes.empty())
      driver().cuMemcpyDtoHAsync(bytes.data(), source, bytes.size(), stream);
    finish();
  }

  void copy(BufferRange to, BufferRange from, uint64_t bytes) override {
    context.enter();
    if (bytes)
      driver().cuMemcpyDtoDAsync(deviceAddress(buffers.checkedAddress(to, bytes)),
                                 deviceAddress(buffers.checkedAddress(from, bytes)), bytes, stream);
  }

  std::optional<ExpertLookups> expertLookups() const override {
    return cache() ? std::optional(cache()->lookups()) : std::nullopt;
  }

  std::vector<std::vector<TimedPhase>> profile(const Program &program,
                                               const std::function<void()> &work) override {
    finish();
    if (cache())
      cache()->drain();
    if (blas)
      blas->waitUntilLoaded();
    const auto trace = std::make_shared<Trace>();
    tracing = trace;
    trace->kernels = traceKernels([&] {
      captureGraphs(); // CUPTI instruments a graph as it is instantiated.
      work();
      finish();
    });
    captureGraphs();
    return timelines(plan, program, *trace);
  }

private:
  ExpertCache *cache() const { return host ? host->cache() : nullptr; }

  /// Gives the size of its tables.
  size_t upload(const Step &step, const Program &program, int rowCount) {
    const std::vector<std::byte> packed =
        tables.pack(step, program, capacity, rowCount, sampled.nextTicket());
    if (!step.tokenMasks.empty())
      masks.post(maskBoard.data(), step.tokenMasks, sampled.nextTicket());
    context.enter();
    realRows = step.size();
    staging.upload(buffers.step(), packed, stream);
    return packed.size();
  }

  void captureGraphs() {
    roundGraphs.clear();
    for (const Program &program : plan.programs)
      if (program.mode == Mode::Decode)
        graphs[&program] =
            stream.capture([&] { launcher.enqueue(program, program.rows, stream, nullptr); });
  }

  void replay(const Program &program) {
    driver().launchesAhead += sampled.anyUncollected();
    sampled.expect(realRows);
    announce(program, realRows);
    if (host)
      uncollectedHandOvers.push_back(lastHandOver);
    stream.launch(graphs.at(&program));
    // A trace is matched with the programs by its order, so it must hold no other kernels.
    if (cache() && tracing.expired())
      cache()->adapt(stream);
  }

  /// Before a program is queued.
  void announce(const Program &program, int rows) {
    const std::shared_ptr<Trace> trace = tracing.lock();
    if (trace)
      trace->submitted.push_back(&program);
    if (host)
      lastHandOver = host->post(program, rows, trace);
  }

  /// Sleeps while the CPU's kernels run, since the driver's own waits would spin on one's core.
  void awaitHost(uint64_t handOver) {
    if (host)
      host->worker().await(handOver, [&] { stream.isIdle(); });
  }

  const Context &context;
  const Plan &plan;
  Capacity capacity;
  StepTables tables;
  TokenMasks masks;
  PinnedMemory maskBoard{masks.boardBytes()};
  PinnedMemory report{sizeof(kernels::RoundReport)};
  std::unique_ptr<HostExperts> host;
  Stream stream;
  DeviceBuffers buffers;
  StagingRing staging;
  SampledTokens sampled;
  Launcher launcher;
  std::unique_ptr<Blas> blas;
  std::map<const Program *, Owned<CUgraphExec>> graphs;
  std::list<RoundGraph> roundGraphs; // The last used first.

  const Program *advancing = nullptr; // The decode program whose step is on the device.
  int realRows = 0, advancedTicket = 0;
  uint64_t lastHandOver = 0;
  std::deque<uint64_t> uncollectedHandOvers; // The last of each decode step.
  std::weak_ptr<Trace> tracing;              // Alive while profiling.
};

} // namespace

uint64_t executorBytes(const Plan &plan, Capacity capacity) {
  return DeviceBuffers::requiredBytes(plan, capacity) + (usesBlas(plan) ? Blas::WorkspaceBytes : 0);
}

std::unique_ptr<Executor> makeExecutor(const Context &context, const Plan &plan,
                                       std::span<const Checkpoint *const> checkpoints,
                                       Capacity capacity, int hostThreads, const Group *group) {
  context.enter();
  auto executor = std::make_unique<CudaExecutor>(
      context, plan, capacity,
      hasHostKernels(plan) ? std::make_unique<HostExperts>(plan, checkpoints, hostThreads)
                           : nullptr,
      group);
  executor->load(checkpoints);
  return executor;
}

} // namespace mlxcel::cuda
