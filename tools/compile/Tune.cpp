// Round r gives every kernel its r-th candidate. All the rounds are joined into one long program,
// so one load of the weights and one profile time them all, under the same clocks.
#include "tools/compile/Tune.h"

#include "codegen/toolchain/CompileModules.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Timeline.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Progress.h"
#include "runtime/support/Statistics.h"
#include "tools/compile/TrialPlan.h"

namespace mlxcel {
namespace {

constexpr int ProfiledRuns = 9;
constexpr int ConfirmingPairs = 7;
constexpr int ConfirmingSteps = 32;
/// A smaller gain is as likely to be noise.
constexpr double LeastGain = 0.01;

class Tuner {
public:
  Tuner(const CompilerInput &input, const CompileOptions &options, Device &device)
      : input(input), options(options), device(device), defaults(planModel(input, options, {})) {
    compileModules(defaults);
    for (const Stage &stage : stagesOf(defaults, decodeProgram(defaults))) {
      const Kernel &kernel = defaults.kernels[stage.kernel];
      if (stage.phase == 0 && kernel.candidates.size() > 1)
        tuning.kernels.push_back({kernel.name,
                                  kernel.key,
                                  stage.count,
                                  kernel.bytes,
                                  kernel.candidates,
                                  {kernel.candidates.size(), std::nullopt}});
    }
  }

  Tuning run(double seconds) {
    if (tuning.kernels.empty())
      return tuning;
    timeCandidates(compileRounds(seconds));
    for (TunedKernel &kernel : tuning.kernels)
      chooseWinner(kernel);
    confirm();
    return tuning;
  }

private:
  /// Appends one decode step to `program`, with the candidate that `choose` picks for each kernel.
  void addStep(Plan &plan, Program &program, const auto &choose) const {
    TunedTiles tiles;
    for (const TunedKernel &kernel : tuning.kernels)
      tiles[kernel.key] = kernel.candidates[choose(kernel)];
    Plan trial = keepOneRowDecode(planModel(input, options, tiles));
    compileModules(trial);
    for (Launch &launch : adoptTrial(plan, std::move(trial)))
      program.launches.push_back(std::move(launch));
  }

  Plan compileRounds(double seconds) const {
    size_t rounds = 0;
    for (const TunedKernel &kernel : tuning.kernels)
      rounds = std::max(rounds, kernel.candidates.size());
    const Stopwatch stopwatch;
    Progress progress("compiling candidate tiles", rounds, "rounds");

    Plan plan = defaults;
    // The first step only warms the device up. It alone runs the plan's own kernels.
    Program program{.entry = "rounds", .launches = decodeProgram(plan).launches};
    for (size_t round = 0; round < rounds; ++round) {
      if (round > 1 && stopwatch.seconds() > seconds) {
        note("time is up after {} of {} rounds; a second run goes on from there", round, rounds);
        break;
      }
      try {
        addStep(plan, program, [&](const TunedKernel &kernel) {
          return round < kernel.candidates.size() ? round : 0;
        });
      } catch (const Error &error) {
        note("warning: round {} is left out: {}", round, error.what());
      }
      progress.update(round + 1);
    }
    plan.programs.push_back(std::move(program));
    return plan;
  }

  void timeCandidates(const Plan &plan) {
    const Program &program = plan.programs.back();
    const int steps = program.launches.size() / decodeProgram(plan).launches.size();
    TrialBench bench(device, plan, input.checkpoints(), steps);
    std::vector<double> perLaunch(plan.kernels.size());
    for (const TimedStage &stage :
         timeStages(plan, program, 0, bench.profile(program, ProfiledRuns)))
      perLaunch[stage.kernel] += (stage.busy + stage.gap) / stage.count;

    for (TunedKernel &kernel : tuning.kernels) {
      for (size_t candidate = 0; candidate < kernel.candidates.size(); ++candidate) {
        std::vector<double> times;
        for (size_t index = defaults.kernels.size(); index < plan.kernels.size(); ++index)
          if (plan.kernels[index].name == kernel.name &&
              plan.kernels[index].tiles == kernel.candidates[candidate])
            times.push_back(perLaunch[index]);
        if (!times.empty())
          kernel.microseconds[candidate] = median(times);
      }
    }
  }

  static void chooseWinner(TunedKernel &kernel) {
    double toBeat = kernel.microseconds[0].value_or(0) * (1 - LeastGain);
    for (size_t candidate = 1; candidate < kernel.candidates.size(); ++candidate) {
      if (kernel.microseconds[candidate].value_or(toBeat) < toBeat) {
        toBeat = *kernel.microseconds[candidate];
        kernel.winner = candidate;
      }
    }
  }

  /// Each winner was timed among other neighbours than it will have.
  void confirm() {
    Plan plan = defaults;
    Program winners{.entry = "winners"};
    addStep(plan, winners, [](const TunedKernel &kernel) { return kernel.winner; });
    plan.programs.push_back(std::move(winners));
    TrialBench bench(device, plan, input.checkpoints(), ConfirmingSteps);
    std::vector<double> before, after;
    for (int pair = 0; pair < ConfirmingPairs; ++pair) {
      before.push_back(bench.secondsPerStep(decodeProgram(plan), ConfirmingSteps));
      after.push_back(bench.secondsPerStep(plan.programs.back(), ConfirmingSteps));
    }
    tuning.defaultMicroseconds = 1e6 * median(before);
    tuning.tunedMicroseconds = 1e6 * median(after);
  }

  const CompilerInput &input;
  const CompileOptions &options;
  Device &device;
  Plan defaults;
  Tuning tuning;
};

} // namespace

Tuning tune(const CompilerInput &input, const CompileOptions &options, Device &device,
            double seconds) {
  return Tuner(input, options, device).run(seconds);
}

TunedTiles Tuning::tiles() const {
  TunedTiles tiles;
  for (const TunedKernel &kernel : kernels)
    tiles[kernel.key] = kernel.candidates[winnersAreFaster() ? kernel.winner : 0];
  return tiles;
}

} // namespace mlxcel
