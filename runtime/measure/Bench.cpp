#include "runtime/measure/Bench.h"

#include "runtime/engine/Engine.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Statistics.h"

namespace mlxcel {

double prefillRate(const Workload &workload, const WorkloadTimes &times) {
  return workload.batch * workload.promptTokens / times.prefillSeconds;
}

double decodeRate(const Workload &workload, const WorkloadTimes &times) {
  return workload.decodedTokens() / times.decodeSeconds;
}

double bandwidthShare(const Workload &workload, const BenchResult &result) {
  return result.bytesPerToken * decodeRate(workload, result.typical) / workload.batch /
         result.bandwidth;
}

BenchResult runBench(engine::Model &model, const Workload &workload, int runs) {
  runWorkload(model, workload); // Pages, caches and clocks are cold at first.
  BenchResult result;
  std::vector<double> prefill, decode, round;
  for (int run = 0; run < runs; ++run) {
    const WorkloadTimes &times = result.runs.emplace_back(runWorkload(model, workload));
    prefill.push_back(times.prefillSeconds);
    decode.push_back(times.decodeSeconds);
    round.push_back(times.roundSeconds);
    result.typical.draftsProposed += times.draftsProposed;
    result.typical.draftsAccepted += times.draftsAccepted;
  }
  result.typical.prefillSeconds = median(prefill);
  result.typical.decodeSeconds = median(decode);
  result.typical.roundSeconds = median(round);
  const Plan &plan = model.engine().plan();
  result.bytesPerToken = tokenBytes(plan, decodeProgram(plan), workload.depth());
  result.bandwidth = model.device().measureReadBytesPerSecond();
  return result;
}

} // namespace mlxcel
