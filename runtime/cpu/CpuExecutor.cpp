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
      scratch(plan.scratchBytes, Pages::Use::Dense) {
  for (size_t index = 0; index < memory.size(); ++index) {
    const Buffer &buffer = plan.buffers[index];
    if (!weights.operand(int(index)))
      memory[index] =
          Pages(buffer.totalBytes(capacity),
                buffer.kind == Buffer::Kind::Arena ? Pages::Use::Dense : Pages::Use::Sparse);
  }
  // Bound arguments point at the rows, which therefore must never move.
  for (const Program &program : plan.programs)
    rows.reserve(program.rows);
}

const CpuExecutor::Bound &CpuExecutor::bind(const Program &program) {
  Bound &entry = bound[&program];
  if (entry.rowCount == rows.size())
    return entry;
  entry = {.arguments = std::vector<kernels::Arguments>(program.launches.size())};
  kernels::Arguments *args = entry.arguments.data();
  for (const Launch &launch : program.launches) {
    *args = {rows.data(), int(rows.size()), capacity.context, scratch.data(), nullptr, sampled};
    std::ranges::transform(launch.operands, args->operand, [&](const Operand &operand) -> void * {
      void *weight = weights.operand(operand.buffer);
      return weight ? weight : memory[operand.buffer].data() + operand.offset;
    });
    modules.appendSteps(plan.kernels[launch.kernel], *args++, entry.steps, entry.threadBytes);
  }
  entry.rowCount = rows.size();
  return entry;
}

void CpuExecutor::run(const Program &program) {
  const Bound &steps = bind(program);
  std::vector<Job::Time> boundaries(&program == profiled ? steps.steps.size() + 1 : 0);
  pool.run({steps.steps, program.mode != Mode::Decode, steps.threadBytes,
            boundaries.empty() ? nullptr : boundaries.data()});
  if (!boundaries.empty())
    timelines.push_back(timelineOf(plan, program, boundaries));
  if (program.mode == Mode::Decode) {
    uncollected.emplace_back(sampled[ticket], sampled[ticket] + rows.size());
    ticket = (ticket + 1) % kernels::Tickets;
  }
}

void CpuExecutor::submit(const Program &program, std::span<const Row> submitted) {
  if (submitted.empty() || submitted.size() > size_t(program.rows))
    fail("a program of {} rows was given {}", program.rows, submitted.size());
  rows.assign(submitted.begin(), submitted.end());
  submitAdvanced(program);
}

void CpuExecutor::submitAdvanced(const Program &program) {
  for (Row &row : rows) {
    if (row.slot < 0 || row.slot >= capacity.slots || row.position < 0 ||
        std::max(row.position + 1, row.end) > capacity.context)
      fail("position {} of slot {} is outside {} slots of {} positions", row.position, row.slot,
           capacity.slots, capacity.context);
    row.ticket = ticket;
  }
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
