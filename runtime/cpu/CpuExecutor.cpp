#include "runtime/cpu/CpuExecutor.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cpu {
namespace {

std::vector<TimedPhase> timelineOf(const Plan &plan, const Program &program,
                                   const std::vector<Job::Time> &boundaries) {
  const auto at = [&](size_t boundary) {
    return std::chrono::duration<double, std::micro>(boundaries[boundary] - boundaries[0]).count();
  };
  std::vector<TimedPhase> timeline;
  for (int launch = 0; launch < int(program.launches.size()); ++launch) {
    const Kernel &kernel = plan.kernels[program.launches[launch].kernel];
    for (int phase = 0; phase < int(kernel.phases.size()); ++phase)
      timeline.push_back({launch, phase, at(timeline.size()), at(timeline.size() + 1)});
  }
  return timeline;
}

} // namespace

CpuExecutor::CpuExecutor(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                         Capacity capacity, ThreadPool &pool)
    : plan(plan), capacity(capacity), pool(pool), modules(plan),
      weights(plan, checkpoints, plan.target), memory(plan.buffers.size()),
      scratch(plan.scratchBytes, Pages::Use::Dense), tables(plan), masks(plan),
      step(tables.mostBytes(), Pages::Use::Sparse),
      maskBoard(masks.boardBytes(), Pages::Use::Sparse),
      sampled(kernels::Tickets * plan.contract.sampledStride) {
  for (size_t index = 0; index < memory.size(); ++index) {
    const Buffer &buffer = plan.buffers[index];
    if (!weights.operand(int(index)))
      memory[index] =
          Pages(buffer.totalBytes(capacity),
                buffer.kind == Buffer::Kind::Arena ? Pages::Use::Dense : Pages::Use::Sparse);
  }
}

const CpuExecutor::Bound &CpuExecutor::bind(const Program &program) {
  Bound &entry = bound[&program];
  if (entry.rowCount == rowCount)
    return entry;
  entry = {.arguments = std::vector<kernels::Arguments>(program.launches.size())};
  kernels::Arguments common{.rowCount = rowCount,
                            .context = capacity.context,
                            .scratch = scratch.data(),
                            .sampled = reinterpret_cast<decltype(common.sampled)>(sampled.data()),
                            .masks = reinterpret_cast<kernels::MaskBoard *>(maskBoard.data())};
  StepTables::bind(common, step.data());
  common.isPrefill = program.mode != Mode::Decode;
  if (const int table = plan.findBuffer(Buffer::Role::PageTable); table >= 0)
    common.pages = reinterpret_cast<const int *>(memory[table].data());
  kernels::Arguments *args = entry.arguments.data();
  for (const Launch &launch : program.launches) {
    *args = common;
    std::ranges::transform(launch.operands, args->operand, [&](const Operand &operand) -> void * {
      void *weight = weights.operand(operand.buffer);
      return weight ? weight : memory[operand.buffer].data() + operand.offset;
    });
    modules.appendCalls(plan.kernels[launch.kernel], *args++, entry.calls, entry.threadBytes);
  }
  entry.rowCount = rowCount;
  return entry;
}

void CpuExecutor::run(const Program &program) {
  weights.checkFiles();
  const Bound &ready = bind(program);
  std::vector<Job::Time> boundaries(&program == profiled ? ready.calls.size() + 1 : 0);
  pool.run({ready.calls, program.mode != Mode::Decode, ready.threadBytes,
            boundaries.empty() ? nullptr : boundaries.data()});
  if (!boundaries.empty())
    timelines.push_back(timelineOf(plan, program, boundaries));
  if (program.mode == Mode::Decode) {
    const auto first = sampled.begin() + ticket * plan.contract.sampledStride;
    uncollected.emplace_back(first, first + rowCount);
    ticket = (ticket + 1) % kernels::Tickets;
  }
}

void CpuExecutor::submit(const Program &program, const Step &given) {
  std::ranges::copy(tables.pack(given, program, capacity, given.size(), ticket), step.data());
  if (!given.tokenMasks.empty())
    masks.post(maskBoard.data(), given.tokenMasks, ticket);
  rowCount = given.size();
  advancing = program.mode == Mode::Decode ? &program : nullptr;
  run(program);
}

void CpuExecutor::submitAdvanced(const Program &program) {
  if (&program != advancing)
    fail("only the decode program just submitted can be advanced");
  StepTables::checkRows({reinterpret_cast<const Row *>(step.data()), size_t(rowCount)}, capacity);
  run(program);
}

std::vector<int> CpuExecutor::collect() {
  if (uncollected.empty())
    fail("no decode step is waiting to be collected");
  std::vector<int> tokens = std::move(uncollected.front());
  uncollected.pop_front();
  return tokens;
}

std::byte *CpuExecutor::locate(BufferRange range, uint64_t bytes) const {
  const Pages &pages = memory.at(range.buffer);
  if (range.offset > pages.size() || bytes > pages.size() - range.offset)
    fail("{} bytes at {} are outside the buffer {}", bytes, range.offset,
         plan.buffers[range.buffer].name);
  return pages.data() + range.offset;
}

void CpuExecutor::write(BufferRange to, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, locate(to, bytes.size()));
}

void CpuExecutor::read(BufferRange from, std::span<std::byte> bytes) {
  std::copy_n(locate(from, bytes.size()), bytes.size(), bytes.begin());
}

void CpuExecutor::copy(BufferRange to, BufferRange from, uint64_t bytes) {
  std::memmove(locate(to, bytes), locate(from, bytes), bytes);
}

std::vector<std::vector<TimedPhase>> CpuExecutor::profile(const Program &program,
                                                          const std::function<void()> &work) {
  timelines.clear();
  profiled = &program;
  try {
    work();
  } catch (...) {
    profiled = nullptr;
    throw;
  }
  profiled = nullptr;
  return std::move(timelines);
}

} // namespace mlxcel::cpu
