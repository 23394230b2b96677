#include "runtime/cuda/Timeline.h"

#include "runtime/support/Error.h"

#include <set>

namespace mlxcel::cuda {
namespace {

class Matcher {
public:
  Matcher(const Plan &plan, const Trace &trace)
      : plan(plan), runs(trace.kernels), handOvers(trace.handOvers) {
    for (const Function &function : plan.functions)
      ours.insert(function.name);
  }

  std::vector<TimedPhase> match(const Program &program) {
    const uint64_t origin = runs.empty() ? 0 : runs.front().start;
    const auto since = [&](uint64_t time) { return double(time - origin) / 1000; };
    std::vector<TimedPhase> timeline;
    for (size_t launch = 0; launch < program.launches.size(); ++launch) {
      const Kernel &kernel = plan.kernels[program.launches[launch].kernel];
      // The collective's own kernels show as a gap before the launch.
      while (program.launches[launch].is<Launch::Collect>() && !runs.empty() &&
             !ours.contains(runs.front().name))
        runs = runs.subspan(1);
      for (size_t phase = 0; phase < kernel.phases.size(); ++phase) {
        TimedPhase &timed = timeline.emplace_back(TimedPhase{int(launch), int(phase)});
        if (kernel.onHost) {
          timed.start = sentAt + hostTime(hostStep);
          timed.end = sentAt + hostTime(++hostStep);
        } else {
          const std::span<const KernelRun> taken = take(kernel, phase);
          timed.start = since(taken.front().start);
          timed.end = since(taken.back().end);
        }
      }
      if (program.launches[launch].is<Launch::Send>())
        beginHandOver(timeline.back().end);
    }
    return timeline;
  }

private:
  /// The two sides have different clocks, so the CPU's phases are drawn from the send's end.
  void beginHandOver(double time) {
    sentAt = time;
    hostStep = 0;
    ++handOver;
  }

  double hostTime(size_t step) const {
    const auto &times = handOvers.at(handOver - 1);
    return std::chrono::duration<double, std::micro>(times.at(step) - times.front()).count();
  }

  std::span<const KernelRun> take(const Kernel &kernel, size_t index) {
    const Phase &phase = kernel.phases[index];
    size_t count = 0;
    if (!phase.gemm) {
      count = !runs.empty() && runs.front().name == plan.functions[phase.function].name;
    } else {
      // A product may be several kernels. Of adjacent products, the last takes the surplus.
      const bool last = index + 1 == kernel.phases.size() || !kernel.phases[index + 1].gemm;
      while (count < runs.size() && !ours.contains(runs[count].name) && (last || !count))
        ++count;
    }
    if (!count)
      fail("cannot profile the GPU: CUPTI recorded {} where {} ran",
           runs.empty() ? "nothing" : runs.front().name, kernel.name);
    return std::exchange(runs, runs.subspan(count)).first(count);
  }

  const Plan &plan;
  std::span<const KernelRun> runs;
  const decltype(Trace::handOvers) &handOvers;
  std::set<std::string_view> ours;
  size_t handOver = 0, hostStep = 0;
  double sentAt = 0;
};

} // namespace

std::vector<std::vector<TimedPhase>> timelines(const Plan &plan, const Program &wanted,
                                               const Trace &trace) {
  Matcher matcher(plan, trace);
  std::vector<std::vector<TimedPhase>> found;
  for (const Program *program : trace.submitted)
    if (std::vector<TimedPhase> timeline = matcher.match(*program); program == &wanted)
      found.push_back(std::move(timeline));
  return found;
}

} // namespace mlxcel::cuda
