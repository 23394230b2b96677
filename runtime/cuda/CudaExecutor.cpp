// One stream carries everything. A decode program is a graph, captured once; prefill is launched
// kernel by kernel, since its grids follow the length of the piece.
#include "runtime/cuda/CudaExecutor.h"

#include "runtime/cuda/Launcher.h"
#include "runtime/cuda/StagingRing.h"
#include "runtime/cuda/Timeline.h"
#include "runtime/cuda/Upload.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::cuda {
namespace {

bool usesBlas(const Plan &plan) {
  return std::ranges::any_of(plan.kernels, [](const Kernel &kernel) {
    return std::ranges::any_of(kernel.phases, [](const Phase &phase) { return bool(phase.gemm); });
  });
}

class CudaExecutor final : public Executor {
public:
  CudaExecutor(const Context &context, const Plan &plan, Capacity capacity)
      : context(context), plan(plan), buffers(plan, capacity, stream),
        launcher(plan, capacity, buffers, sampled) {}

  ~CudaExecutor() override {
    context.enter();
    stream.drain();
  }

  void load(std::span<const Checkpoint *const> checkpoints) {
    // Capturing needs only addresses. It comes first, so that cuBLASLt can load during the upload.
    captureGraphs();
    if (usesBlas(plan))
      blas = std::make_unique<Blas>(context, launcher.gemmCalls());
    uploadWeights(context, plan, checkpoints, buffers);
  }

  void submit(const Program &program, std::span<const Row> rows) override {
    if (rows.empty() || std::ssize(rows) > program.rows)
      fail("a program of {} rows was given {}", program.rows, rows.size());
    context.enter();
    if (program.mode == Mode::Decode)
      return submitDecode(program, rows);
    advancing = nullptr;
    staging.upload(buffers.rows(), std::as_bytes(rows), stream);
    noteSubmitted(program);
    launcher.enqueue(program, int(rows.size()), stream, blas.get());
  }

  void submitAdvanced(const Program &program) override {
    if (&program != advancing)
      fail("only the decode program just submitted can be advanced");
    context.enter();
    expectTokens();
    replay(program);
  }

  std::vector<int> collect() override {
    context.enter();
    return sampled.collect(stream);
  }

  bool isAsynchronous() const override { return true; }

  void finish() override {
    context.enter();
    driver().cuStreamSynchronize(stream);
  }

  void write(BufferRange to, std::span<const std::byte> bytes) override {
    context.enter();
    staging.upload(buffers.checkedAddress(to, bytes.size()), bytes, stream);
  }

  void read(BufferRange from, std::span<std::byte> bytes) override {
    context.enter();
    const CUdeviceptr source = deviceAddress(buffers.checkedAddress(from, bytes.size()));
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

  std::vector<std::vector<TimedPhase>> profile(const Program &program,
                                               const std::function<void()> &work) override {
    finish();
    if (blas)
      blas->waitUntilLoaded();
    const auto log = std::make_shared<std::vector<const Program *>>();
    submitted = log;
    const std::vector<KernelRun> runs = traceKernels([&] {
      captureGraphs(); // CUPTI instruments a graph as it is instantiated.
      work();
      finish();
    });
    captureGraphs();
    return timelines(plan, program, *log, runs);
  }

private:
  void captureGraphs() {
    for (const Program &program : plan.programs)
      if (program.mode == Mode::Decode)
        graphs[&program] =
            stream.capture([&] { launcher.enqueue(program, program.rows, stream, nullptr); });
  }

  void submitDecode(const Program &program, std::span<const Row> rows) {
    advancing = &program;
    realRows = int(rows.size());
    std::vector<Row> table(rows.begin(), rows.end());
    table.resize(program.rows, Row{.slot = -1, .end = 1});
    const int ticket = expectTokens();
    for (Row &row : table)
      row.ticket = ticket;
    staging.upload(buffers.rows(), std::as_bytes(std::span(table)), stream);
    replay(program);
  }

  int expectTokens() {
    driver().launchesAhead += sampled.anyUncollected();
    return sampled.expect(realRows);
  }

  void replay(const Program &program) {
    noteSubmitted(program);
    driver().cuGraphLaunch(graphs.at(&program).get(), stream);
  }

  void noteSubmitted(const Program &program) {
    if (const auto log = submitted.lock())
      log->push_back(&program);
  }

  const Context &context;
  const Plan &plan;
  Stream stream;
  DeviceBuffers buffers;
  StagingRing staging;
  SampledTokens sampled;
  Launcher launcher;
  std::unique_ptr<Blas> blas;
  std::map<const Program *, Owned<CUgraphExec>> graphs;

  const Program *advancing = nullptr; // The decode program whose rows are in the table.
  int realRows = 0;
  std::weak_ptr<std::vector<const Program *>> submitted; // Alive while profiling.
};

} // namespace

uint64_t executorBytes(const Plan &plan, Capacity capacity) {
  return DeviceBuffers::requiredBytes(plan, capacity) + (usesBlas(plan) ? Blas::WorkspaceBytes : 0);
}

std::unique_ptr<Executor> makeExecutor(const Context &context, const Plan &plan,
                                       std::span<const Checkpoint *const> checkpoints,
                                       Capacity capacity) {
  context.enter();
  auto executor = std::make_unique<CudaExecutor>(context, plan, capacity);
  executor->load(checkpoints);
  return executor;
}

} // namespace mlxcel::cuda
