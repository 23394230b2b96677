#include "runtime/cuda/HostExperts.h"

#include "runtime/plan/Placement.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Memory.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cuda {
namespace {

using namespace std::chrono_literals;

constexpr auto ProbePatience = 1s;

std::chrono::milliseconds patience() {
  const std::string text = environmentText("MLXCEL_HAND_OVER_TIMEOUT");
  char *end = nullptr;
  const double seconds = text.empty() ? 10 : std::strtod(text.c_str(), &end);
  if ((end && *end) || !(seconds >= 0.001 && seconds <= 1e6))
    fail("MLXCEL_HAND_OVER_TIMEOUT: expected seconds, from 0.001 to 1000000, found '{}'",
         printable(text));
  return std::chrono::milliseconds(int64_t(1000 * seconds));
}

/// A cache's swaps are queued while the CPU works, so among many cores one is left for that.
cpu::ThreadPool makePool(const Plan &plan, const cpu::Machine &machine, int threads) {
  const int cores = machine.defaultThreads();
  const int count = threads ? threads : cores - (cores > 8 && expertCacheSizeOf(plan).experts);
  return cpu::ThreadPool(count, machine.coresToPin(count));
}

uint64_t hostBytes(const Plan &plan, Buffer::Kind kind) {
  uint64_t bytes = 0;
  for (const Buffer &buffer : plan.buffers)
    bytes += buffer.onHost && buffer.kind == kind ? buffer.bytes : 0;
  return bytes;
}

/// The CPU, unless the weights are too large for it.
Target hostWithRoom(const Plan &plan, const cpu::Machine &machine) {
  const uint64_t required = hostBytes(plan, Buffer::Kind::Weight),
                 available = machine.withinMemoryLimit(availableMemory());
  if (required > available)
    fail("the weights on the CPU need {} of memory, and {} is available", humanBytes(required),
         humanBytes(available));
  return cpuTarget();
}

/// One hand-over with no work.
Program probeOf(const Plan &plan) {
  Program probe{.mode = Mode::Prefill};
  for (const Program &program : plan.programs) {
    const auto send = std::ranges::find_if(program.launches, &Launch::is<Launch::Send>);
    const auto receive = std::ranges::find_if(program.launches, &Launch::is<Launch::Receive>);
    if (send != program.launches.end() && receive != program.launches.end())
      probe.launches = {{send->kernel, {}, send->action}, {receive->kernel, {}, receive->action}};
  }
  return probe;
}

/// Where a send puts this operand, if it sends it.
const Operand *destinationOf(const Operand &from, const Launch &send) {
  for (size_t index = 0; index + 1 < send.operands.size(); index += 2)
    if (send.operands[index].buffer == from.buffer && send.operands[index].offset == from.offset)
      return &send.operands[index + 1];
  return nullptr;
}

} // namespace

/// A program's host kernels at one row count.
struct HostExperts::Bound {
  struct HandOver {
    std::vector<cpu::Call> calls;
    ExpertTable *table = nullptr; // That divided its choices,
    std::span<const int> missed;  // and what it left to the CPU.
  };

  std::vector<HandOver> handOvers;
  std::deque<kernels::Arguments> arguments;
  uint64_t threadBytes = 0;
};

HostExperts::HostExperts(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                         int threads)
    : plan(plan), pool(makePool(plan, machine, threads)), modules(plan),
      weights(plan, checkpoints, hostWithRoom(plan, machine)), pinnedWeights(weights.tiledMemory()),
      scratch(plan.scratchBytes, cpu::Pages::Use::Dense),
      arena(hostBytes(plan, Buffer::Kind::Arena)) {
  std::memset(arena.data(), 0, hostBytes(plan, Buffer::Kind::Arena));
  if (const Program *admit = plan.find(Entry::Kind::Admit, Mode::Move))
    experts = std::make_unique<ExpertCache>(plan, *admit, weights);
  if (!weights.tiledMemory().empty() && !pinnedWeights)
    note("the driver would not pin the weights on the CPU, so long prompts will be slower");
}

std::byte *HostExperts::deviceAddressOf(int buffer) const {
  const Buffer::Kind kind = plan.buffers[buffer].kind;
  return kind == Buffer::Kind::Arena                    ? arena.deviceData()
         : kind == Buffer::Kind::ExpertTable && experts ? experts->deviceTable(buffer)
                                                        : nullptr;
}

void HostExperts::reset(const Stream &stream, std::chrono::milliseconds patience) {
  connected.reset();
  connected.emplace(*new (flags.data()) kernels::HandOverFlags{}, patience);
  const kernels::HandOverLink fresh{
      usesHostNodes ? nullptr : reinterpret_cast<kernels::HandOverFlags *>(flags.deviceData()), 0,
      kernels::u64(std::chrono::nanoseconds(patience).count())};
  driver().cuMemcpyHtoDAsync(deviceAddress(link.data()), &fresh, sizeof fresh, stream);
  driver().cuStreamSynchronize(stream);
}

void HostExperts::connect(const Stream &stream,
                          const std::function<void(const Program &)> &roundTrip) {
  const std::string method = environmentText("MLXCEL_HAND_OVER");
  if (!method.empty() && method != "flags" && method != "host-nodes")
    fail("MLXCEL_HAND_OVER: expected flags or host-nodes, found '{}'", printable(method));
  usesHostNodes = method == "host-nodes";
  if (method.empty()) {
    reset(stream, ProbePatience);
    const Program probe = probeOf(plan);
    post(probe, 0);
    roundTrip(probe);
    driver().cuStreamSynchronize(stream);
    usesHostNodes = reinterpret_cast<kernels::HandOverFlags *>(flags.data())->gaveUp;
    if (usesHostNodes)
      note("running kernels cannot signal the CPU here, so hand-overs use slower host nodes");
  }
  reset(stream, patience());
}

std::shared_ptr<const HostExperts::Bound> HostExperts::bind(const Program &program, int rows) {
  const auto bound = std::make_shared<Bound>();
  ExpertTable *table = nullptr; // Of the last `dec.find_cached`, until that is sent.
  Operand missed;
  for (const Launch &launch : program.launches) {
    const Kernel &kernel = plan.kernels[launch.kernel];
    for (const Operand &operand : launch.operands)
      if (experts && plan.buffers[operand.buffer].kind == Buffer::Kind::ExpertTable) {
        table = &experts->table(operand.buffer);
        missed = launch.operands.back();
      }
    if (launch.is<Launch::Send>()) {
      Bound::HandOver &handOver = bound->handOvers.emplace_back();
      if (const Operand *sent = table ? destinationOf(missed, launch) : nullptr) {
        handOver.table = std::exchange(table, nullptr);
        handOver.missed = {reinterpret_cast<const int *>(arena.data() + sent->offset),
                           rows * missed.rowBytes / sizeof(int)};
      }
    }
    if (!kernel.onHost)
      continue;
    if (bound->handOvers.empty())
      fail("{} runs on the CPU, but nothing sends it its inputs", kernel.name);
    kernels::Arguments &args = bound->arguments.emplace_back();
    args.rowCount = rows;
    args.isPrefill = program.mode != Mode::Decode;
    args.scratch = scratch.data();
    std::ranges::transform(launch.operands, args.operand, [&](const Operand &operand) -> void * {
      void *weight = weights.operand(operand.buffer);
      return weight ? weight : arena.data() + operand.offset;
    });
    modules.appendCalls(kernel, args, bound->handOvers.back().calls, bound->threadBytes);
  }
  return bound;
}

uint64_t HostExperts::post(const Program &program, int rows, const std::shared_ptr<Trace> &trace) {
  weights.checkFiles();
  const bool prefill = program.mode != Mode::Decode;
  std::shared_ptr<const Bound> once;
  std::shared_ptr<const Bound> &bound = prefill ? once : decodePrograms[{&program, rows}];
  if (!bound)
    bound = bind(program, rows);
  return connected->post(int(bound->handOvers.size()), [=, this](int index) {
    const auto &[calls, table, missed] = bound->handOvers[index];
    if (table)
      table->count(missed);
    pool.run({calls, prefill, bound->threadBytes,
              trace ? trace->handOvers.emplace_back(calls.size() + 1).data() : nullptr});
  });
}

/// The host node is on a branch of its own, so that the GPU goes on beside it.
bool HostExperts::afterSend(CUstream stream) {
  if (!usesHostNodes)
    return false;
  driver().cuEventRecord(forked.get(), stream);
  driver().cuStreamWaitEvent(relays, forked.get(), 0);
  driver().cuLaunchHostFunc(
      relays, [](void *worker) { static_cast<HostWorker *>(worker)->relay(); }, &*connected);
  driver().cuEventRecord(joined.get(), relays);
  return true;
}

bool HostExperts::beforeReceive(CUstream stream) {
  if (usesHostNodes)
    driver().cuStreamWaitEvent(stream, joined.get(), 0);
  return usesHostNodes;
}

/// The copies have a stream of their own, which runs ahead as far as the staging buffers let it.
void HostExperts::fetch(const Launch &launch, void *staging, CUstream stream,
                        const std::function<void()> &relay) {
  const int index = launch.operands[0].buffer;
  const uint64_t offset = launch.operands[0].offset;
  const Buffer &weight = plan.buffers[index];
  const auto &matrix = *static_cast<const kernels::cpu::Matrix *>(weights.operand(index));
  const uint64_t expertBytes = weight.bytes / weight.slice.experts, first = offset / expertBytes;
  const int64_t count = std::get<Launch::Fetch>(launch.action).experts;
  const auto isWanted = [&](int64_t expert) {
    return expert < count && !(experts && experts->holds(index, int(first + expert)));
  };

  const Staging &events = stagings[launch.operands[1].buffer];
  driver().cuStreamWaitEvent(copies, events.emptied.get(), 0);
  for (int64_t expert = 0, end = 1; expert < count; expert = end++) {
    if (!isWanted(expert))
      continue;
    // In the mapped file, a slice's experts are not adjacent.
    while (matrix.expertBytes == expertBytes && isWanted(end))
      ++end;
    driver().cuMemcpyHtoDAsync(deviceAddress(staging) + expert * expertBytes,
                               matrix.data + (first + expert) * matrix.expertBytes,
                               (end - expert) * expertBytes, copies);
  }
  driver().cuEventRecord(events.filled.get(), copies);
  driver().cuStreamWaitEvent(stream, events.filled.get(), 0);
  relay();
  driver().cuEventRecord(events.emptied.get(), stream);
}

} // namespace mlxcel::cuda
