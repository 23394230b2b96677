#include "runtime/plan/Timeline.h"

#include "runtime/support/Error.h"
#include "runtime/support/Statistics.h"

#include <algorithm>

namespace mlxcel {

double tokenNoise(std::span<const std::vector<TimedPhase>> runs) {
  std::vector<double> lengths;
  for (const std::vector<TimedPhase> &run : runs)
    lengths.push_back(std::ranges::max(run, {}, &TimedPhase::end).end -
                      std::ranges::min(run, {}, &TimedPhase::start).start);
  return spread(lengths);
}

std::vector<TimedStage> timeStages(const Plan &plan, const Program &program, int64_t position,
                                   std::span<const std::vector<TimedPhase>> runs) {
  struct Samples {
    std::vector<double> gap, whole;
  };
  std::map<std::pair<int, int>, Samples> byLaunchAndPhase;
  for (std::vector<TimedPhase> run : runs) {
    std::ranges::sort(run, {}, &TimedPhase::end);
    double clock = run.empty() ? 0 : std::ranges::min(run, {}, &TimedPhase::start).start;
    for (const TimedPhase &timed : run) {
      Samples &samples = byLaunchAndPhase[{timed.launch, timed.phase}];
      samples.gap.push_back(std::max(0.0, timed.start - clock));
      samples.whole.push_back(timed.end - clock);
      clock = timed.end;
    }
  }
  if (byLaunchAndPhase.empty())
    fail("the device gave no timings");

  std::vector<TimedStage> stages;
  for (const Stage &stage : stagesOf(plan, program, position)) {
    TimedStage &timed = stages.emplace_back(TimedStage{stage});
    std::vector<double> byRun(runs.size());
    for (const auto &[where, samples] : byLaunchAndPhase) {
      if (program.launches[where.first].kernel != stage.kernel || where.second != stage.phase)
        continue;
      const double gap = median(samples.gap);
      timed.gap += gap;
      timed.busy += median(samples.whole) - gap;
      for (size_t run = 0; run < samples.whole.size(); ++run)
        byRun.at(run) += samples.whole[run] - samples.gap[run];
    }
    timed.noise = spread(byRun);
  }
  return stages;
}

} // namespace mlxcel
