#include "runtime/measure/Bench.h"

#include "runtime/engine/DeviceChoice.h"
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
  const uint64_t onHost = result.hostBytesPerToken;
  const double floor = double(result.bytesPerToken - onHost) / result.bandwidth +
                       (onHost ? double(onHost) / result.hostBandwidth : 0);
  return floor * decodeRate(workload, result.typical) / workload.batch;
}

BenchResult runBench(engine::Model &model, const Workload &workload, int runs, int hostThreads) {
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
  result.typical.expertHitRate = result.runs.back().expertHitRate;
  const double missed = 1 - result.typical.expertHitRate.value_or(1);
  for (const Launch &launch : decodeProgram(plan).launches) {
    const Kernel &kernel = plan.kernels[launch.kernel];
    result.hostBytesPerToken +=
        kernel.onHost ? kernel.bytes : uint64_t(missed * double(kernel.work.expertBytes));
  }
  if (result.hostBytesPerToken)
    result.hostBandwidth = engine::openDevice("cpu", hostThreads)->measureReadBytesPerSecond();
  result.bandwidth = model.device().measureReadBytesPerSecond();
  return result;
}

} // namespace mlxcel
