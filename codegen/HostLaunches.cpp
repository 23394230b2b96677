#include "codegen/HostLaunches.h"

#include "codegen/EmitKernel.h"
#include "ir/Placement.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/HostLayout.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/core.h>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

constexpr int HandOverThreads = 512, FetchThreads = 256;

/// While one staging buffer is re-laid, the bus fills the others.
constexpr int StagingBuffers = 3;
constexpr uint64_t StagingBytes = 32 << 20;

/// With about this many rows for each expert, a desktop's cores take as long as its bus.
constexpr int64_t RowsPerExpert = 8;
/// The same for a dense matrix, which is read in one stream and so goes faster.
constexpr int DenseRows = 16;

bool isActivation(Value value) { return isFloatRows(value.getType()) || isIdRows(value.getType()); }

/// The most that divide the experts evenly and fit a staging buffer.
int64_t expertsPerFetch(int64_t experts, uint64_t expertBytes) {
  int64_t count = std::clamp<int64_t>(int64_t(StagingBytes / expertBytes), 1, experts);
  while (experts % count)
    --count;
  return count;
}

int fetchKernel(const Buffer &weight, int64_t experts, Plan &plan) {
  using kernels::ceilDiv, kernels::roundUp;
  const TensorSlice &slice = weight.slice;
  const Format &format = slice.format;
  const int chunks = roundUp(int(slice.rows), kernels::TileRows) *
                     roundUp(int(slice.columns), kernels::StepColumns) / 32;
  const std::string name =
      fmt::format("fetch_{}_{}x{}x{}", format.name(), experts, slice.rows, slice.columns);
  return emitHelperKernel(
      {.name = name, .kind = "fetch", .category = HandOverCategory},
      {.includes = {"kernels/cuda/Fetch.h"},
       .declarations = constantsStruct(
           "Matrix",
           {{"Rows", slice.rows},
            {"Columns", slice.columns},
            {"HostLanes", format.isFloat() ? 1 : hostTileLayout(format, cpuTarget()).lanes},
            {"HostBytes", weight.bytes / slice.experts},
            {"DeviceBytes", deviceWeightBytes(slice) / slice.experts}}),
       .phases = {{.call = fmt::format("fetch<{}, Matrix>(args);", format.decoder()),
                   .grid = {Extent{ceilDiv(chunks, FetchThreads)}, Extent{experts}},
                   .threads = FetchThreads}}},
      plan);
}

int stagingFor(const Program &program, uint64_t bytes, BufferBinder &buffers) {
  return buffers.reserve(fmt::format("staging {}", program.launches.size() % StagingBuffers),
                         bytes);
}

} // namespace

Operand HandOverWriter::slotOf(Value value) {
  const auto [slot, isNew] = slots.try_emplace(value);
  if (isNew) {
    const uint64_t offset = arenaBytes;
    arenaBytes += llvm::alignTo(program.rows * widthOf(value) * sizeof(float), 256);
    slot->second = {buffers.reserve("host arena", arenaBytes, true), offset};
  }
  return slot->second;
}

void HandOverWriter::addHostLaunch(LaunchOp launch, KernelOp op, int kernel) {
  if (run.empty())
    receive();
  members.insert(launch);
  run.push_back({kernel, buffers.operandsOf(launch, op, program.rows, [&](Value value) {
                   return isActivation(value) ? slotOf(value) : buffers.bindOnHost(value);
                 })});
}

Launch HandOverWriter::transfer(Launch::Action direction, const Values &values) {
  Launch launch{.action = direction};
  const char *kind = launch.is<Launch::Send>() ? "send" : "receive";
  std::vector<std::string> widths;
  for (const Value value : values) {
    std::array ends{buffers.bind(value, program.rows), slotOf(value)};
    if (launch.is<Launch::Receive>())
      std::swap(ends[0], ends[1]);
    llvm::append_range(launch.operands, ends);
    widths.push_back(std::to_string(widthOf(value)));
  }
  const std::string call =
      fmt::format("{}<{}, {}>(args);", kind, HandOverThreads, join(widths, ", "));
  launch.kernel = emitHelperKernel(
      {.name = kind + ("_" + join(widths, "_")), .kind = kind, .category = HandOverCategory},
      {.includes = {"kernels/cuda/HandOver.h"},
       .phases = {{.call = call, .threads = HandOverThreads}}},
      plan);
  return launch;
}

void HandOverWriter::closeRun() {
  const auto isMember = [&](Operation *op) { return members.contains(op); };
  Values sent;
  for (const Value value : llvm::make_first_range(slots))
    if (!isMember(value.getDefiningOp()))
      sent.push_back(value);
    else if (!llvm::all_of(value.getUsers(), isMember))
      awaited.push_back(value);
  program.launches.push_back(transfer(Launch::Send(), sent));
  llvm::append_range(program.launches, std::exchange(run, {}));
  members.clear();
}

void HandOverWriter::receive() {
  if (!awaited.empty())
    program.launches.push_back(transfer(Launch::Receive(), std::exchange(awaited, {})));
  slots.clear();
  arenaBytes = 0;
}

void HandOverWriter::prepareFor(Operation *launch) {
  if (!run.empty())
    closeRun();
  const auto isAwaited = [&](Value input) { return llvm::is_contained(awaited, input); };
  if (!launch || llvm::any_of(launch->getOperands(), isAwaited))
    receive();
}

std::vector<Operand> fetchOperands(LaunchOp launch, KernelOp op, Plan &plan, BufferBinder &buffers,
                                   Program &program) {
  uint64_t landedBytes = 0;
  return buffers.operandsOf(launch, op, program.rows, [&](Value value) {
    if (!isa<WeightType>(value.getType()))
      return buffers.bind(value, program.rows);
    const int index = buffers.bindOnHost(value).buffer;
    buffers.makeRoomFor({index}, /*multiplied=*/true);
    const Buffer weight = plan.buffers[index];
    const int64_t experts = weight.slice.experts;
    const uint64_t hostBytes = weight.bytes / experts,
                   deviceBytes = deviceWeightBytes(weight.slice) / experts, start = landedBytes;
    landedBytes += llvm::alignTo(experts * deviceBytes, 256);
    const int landing = buffers.reserve("fetched weights", landedBytes);

    const int64_t step = expertsPerFetch(experts, hostBytes);
    const int kernel = fetchKernel(weight, step, plan);
    for (int64_t first = 0; first < experts; first += step) {
      const int staging = stagingFor(program, step * hostBytes, buffers);
      program.launches.push_back(
          {kernel,
           {{index, first * hostBytes}, {staging}, {landing, start + first * deviceBytes}},
           Launch::Fetch{step}});
    }
    return Operand{landing, start};
  });
}

void addAdmitProgram(ModuleOp module, Plan &plan, BufferBinder &buffers) {
  Program program{Entry::Kind::Admit, Mode::Move};
  DenseSet<int> seen;
  for (EntryOp entry : module.getOps<EntryOp>())
    for (WeightOp op : entry.getOps<WeightOp>()) {
      const int table = op.getCachedIn() ? plan.findBuffer(*op.getCachedIn()) : -1;
      if (op.getCachedIn() &&
          (table < 0 || plan.buffers[table].kind != Buffer::Kind::ExpertTable ||
           plan.buffers[table].bytes != op.getType().getExperts() * sizeof(int)))
        fail("{} is cached in '{}', which is no table of its experts", op.getName().str(),
             printable(*op.getCachedIn()));
      if (table < 0 || !seen.insert(buffers.bind(op, 1).buffer).second)
        continue;
      const Operand source = buffers.bindOnHost(op);
      buffers.makeRoomFor(source, /*multiplied=*/true);
      const Buffer weight = plan.buffers[source.buffer];
      const int staging = stagingFor(program, weight.bytes / weight.slice.experts, buffers);
      program.launches.push_back({fetchKernel(weight, 1, plan),
                                  {source, {staging}, buffers.bind(op, 1), {table}},
                                  Launch::Fetch{1}});
    }
  if (!program.launches.empty())
    plan.programs.push_back(std::move(program));
}

int longestHostPiece(EntryOp entry, SymbolTable &symbols) {
  int rows = 0;
  for (LaunchOp launch : entry.getOps<LaunchOp>())
    if (auto kernel = symbols.lookup<KernelOp>(launch.getKernel()); isOnHost(kernel))
      for (MatmulOp matmul : kernel.getOps<MatmulOp>()) {
        if (matmul.getIds())
          return int(RowsPerExpert * matmul.getWeight().getType().getExperts() /
                     widthOf(matmul.getIds()));
        rows = DenseRows;
      }
  return rows;
}

} // namespace mlxcel
