#include "driver/TrialPlan.h"

#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

constexpr int Depth = 512;
constexpr int MostSteps = 64;
constexpr double SampleMicroseconds = 10'000;

/// Appends the elements of one vector to another as they are first asked for.
template <typename T>
class Renumbering {
public:
  Renumbering(std::vector<T> from, std::vector<T> &to) : from(std::move(from)), to(to) {}

  /// True the first time that it sees `index`.
  bool update(int &index) {
    const auto [entry, isNew] = numbers.try_emplace(index, to.size());
    if (isNew)
      to.push_back(std::move(from[index]));
    index = entry->second;
    return isNew;
  }

private:
  std::vector<T> from, &to;
  std::map<int, int> numbers;
};

std::vector<Launch> moveDecodeStep(Plan &from, Plan &to) {
  std::vector<Launch> launches = decodeProgram(from).launches;
  Renumbering kernels(std::move(from.kernels), to.kernels);
  Renumbering functions(std::move(from.functions), to.functions);
  Renumbering modules(std::move(from.modules), to.modules);
  for (Launch &launch : launches)
    if (kernels.update(launch.kernel))
      for (Phase &phase : to.kernels.back().phases)
        if (!phase.gemm && functions.update(phase.function))
          modules.update(to.functions.back().module);
  return launches;
}

} // namespace

Plan keepOneRowDecode(Plan plan) {
  Plan kept{.target = plan.target, .buffers = plan.buffers, .scratchBytes = plan.scratchBytes};
  kept.programs = {{.launches = moveDecodeStep(plan, kept)}};
  return kept;
}

std::vector<Launch> adoptTrial(Plan &plan, Plan trial) {
  const auto isSame = [](const Buffer &one, const Buffer &other) {
    return one.name == other.name && one.bytes == other.bytes;
  };
  if (!std::ranges::equal(plan.buffers, trial.buffers, isSame))
    fail("these tiles change the plan's buffers");
  plan.scratchBytes = std::max(plan.scratchBytes, trial.scratchBytes);
  return moveDecodeStep(trial, plan);
}

TrialBench::TrialBench(Device &device, const Plan &plan,
                       std::span<const Checkpoint *const> checkpoints)
    : engine(device, plan, checkpoints, {.context = Depth + MostSteps + 1}),
      sequence(engine.open()) {
  engine::prefillMadeUpPrompt(engine, sequence, Depth);
  engine.require(sequence, engine.context());
  microsecondsPerStep(decodeProgram(plan)); // The first is slow.
  steps = int(std::clamp<double>(SampleMicroseconds / microsecondsPerStep(decodeProgram(plan)), 2,
                                 MostSteps));
}

double TrialBench::microsecondsPerStep(const Program &program) {
  Executor &executor = engine.executor();
  // Untimed: it brings the program's code into the caches.
  executor.submit(program, StepBuilder().add(engine.next(sequence), 0).step());
  executor.collect();

  // The first and the last wait have nothing queued behind them, so they end promptly.
  const engine::Stopwatch stopwatch;
  executor.submitAdvanced(program);
  for (int step = 1; step < steps; ++step) {
    executor.submitAdvanced(program);
    executor.collect();
  }
  executor.collect();
  return 1e6 * stopwatch.seconds() / steps;
}

} // namespace mlxcel
