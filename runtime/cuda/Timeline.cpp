#include "runtime/cuda/Timeline.h"

#include "runtime/support/Error.h"

#include <set>

namespace mlxcel::cuda {
namespace {

class Matcher {
public:
  Matcher(const Plan &plan, std::span<const KernelRun> runs) : plan(plan), runs(runs) {
    for (const Function &function : plan.functions)
      ours.insert(function.name);
  }

  std::vector<TimedPhase> match(const Program &program) {
    const uint64_t origin = runs.empty() ? 0 : runs.front().start;
    const auto since = [&](uint64_t time) { return double(time - origin) / 1000; };
    std::vector<TimedPhase> timeline;
    for (size_t launch = 0; launch < program.launches.size(); ++launch) {
      const Kernel &kernel = plan.kernels[program.launches[launch].kernel];
      for (size_t phase = 0; phase < kernel.phases.size(); ++phase) {
        const std::span<const KernelRun> taken = take(kernel, phase);
        timeline.push_back(
            {int(launch), int(phase), since(taken.front().start), since(taken.back().end)});
      }
    }
    return timeline;
  }

private:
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
  std::set<std::string_view> ours;
};

} // namespace

std::vector<std::vector<TimedPhase>> timelines(const Plan &plan, const Program &wanted,
                                               std::span<const Program *const> submitted,
                                               std::span<const KernelRun> runs) {
  Matcher matcher(plan, runs);
  std::vector<std::vector<TimedPhase>> found;
  for (const Program *program : submitted)
    if (std::vector<TimedPhase> timeline = matcher.match(*program); program == &wanted)
      found.push_back(std::move(timeline));
  return found;
}

} // namespace mlxcel::cuda
