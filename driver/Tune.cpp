// A trial is the whole decode step with one kernel's tiles changed. Kernels overlap, and a tile can
// slow its neighbour, so only the token's time tells which is best. All the trials are programs of
// one plan, and share one load of the weights.
#include "driver/Tune.h"

#include "codegen/toolchain/CompileModules.h"
#include "driver/TrialPlan.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Progress.h"
#include "runtime/support/Statistics.h"

namespace mlxcel {
namespace {

constexpr int TimingPasses = 5;
constexpr int ConfirmingPairs = 15;
constexpr double CompilingShare = 0.7; // Of the time budget.
/// Of a token. A smaller gain is as likely to be noise.
constexpr double LeastGain = 0.001;

struct Trial {
  size_t candidate = 0;
  size_t program = 0;
  std::vector<double> changes;
};

class Tuner {
public:
  Tuner(const CompilerInput &input, const CompileOptions &options, Device &device, double seconds)
      : input(input), options(options), device(device), budget(seconds),
        defaults(planModel(input, options, {})) {
    for (const Stage &stage : stagesOf(defaults, decodeProgram(defaults))) {
      const Kernel &kernel = defaults.kernels[stage.kernel];
      if (stage.phase != 0 || kernel.candidates.size() < 2)
        continue;
      if (const auto alike = std::ranges::find(tuning.kernels, kernel.key, &TunedKernel::key);
          alike != tuning.kernels.end())
        alike->count += stage.count;
      else
        tuning.kernels.push_back(
            {kernel.name, kernel.key, stage.count, kernel.bytes, kernel.candidates});
    }
    trials.resize(tuning.kernels.size());
  }

  Tuning run() {
    if (tuning.kernels.empty())
      return tuning;
    compileModules(defaults);
    clock.lap();
    timeTrials(compileTrials());
    confirm();
    return tuning;
  }

private:
  /// Adds to `plan` the kernels of the step with these tiles, and gives its launches.
  std::vector<Launch> compileStep(Plan &plan, const TunedTiles &tiles) const {
    Plan step = keepOneRowDecode(planModel(input, options, tiles));
    compileModules(step);
    return adoptTrial(plan, std::move(step));
  }

  /// Every kernel's candidate of this number is compiled at once, to keep the cores busy.
  void addRound(Plan &plan, size_t candidate) {
    TunedTiles tiles;
    for (const TunedKernel &kernel : tuning.kernels)
      if (candidate < kernel.candidates.size())
        tiles[kernel.key] = kernel.candidates[candidate];
    const std::vector<Launch> changed = compileStep(plan, tiles);

    for (size_t index = 0; index < tuning.kernels.size(); ++index) {
      if (candidate >= tuning.kernels[index].candidates.size())
        continue;
      Program program{.launches = decodeProgram(defaults).launches};
      for (size_t launch = 0; launch < changed.size(); ++launch)
        if (plan.kernels[changed[launch].kernel].key == tuning.kernels[index].key)
          program.launches[launch] = changed[launch];
      trials[index].push_back({candidate, plan.programs.size()});
      plan.programs.push_back(std::move(program));
    }
  }

  Plan compileTrials() {
    size_t rounds = 0;
    for (const TunedKernel &kernel : tuning.kernels)
      rounds = std::max(rounds, kernel.candidates.size() - 1);
    Plan plan = defaults;
    Progress progress("compiling candidate tiles", rounds, "rounds");
    for (size_t round = 1; round <= rounds; ++round) {
      if (round > 1 && clock.seconds() > CompilingShare * budget) {
        note("time is up after {} of {} rounds; they are cached, so another run gets further",
             round - 1, rounds);
        break;
      }
      try {
        addRound(plan, round);
      } catch (const Error &error) {
        note("warning: round {} is left out: {}", round, error.what());
      }
      progress.update(round);
    }
    return plan;
  }

  void timeTrials(const Plan &plan) {
    Progress progress("timing them", TimingPasses * trials.size(), "passes");
    TrialBench bench(device, plan, input.checkpoints());
    double token = 0;
    for (int pass = 0; pass < TimingPasses && (pass == 0 || clock.seconds() < budget); ++pass) {
      for (size_t index = 0; index < trials.size(); ++index) {
        token = bench.microsecondsPerStep(decodeProgram(plan)); // Afresh, since clocks drift.
        for (Trial &trial : trials[index])
          trial.changes.push_back(bench.microsecondsPerStep(plan.programs[trial.program]) - token);
        progress.update(pass * trials.size() + index + 1);
      }
    }

    for (size_t index = 0; index < trials.size(); ++index) {
      TunedKernel &kernel = tuning.kernels[index];
      for (const Trial &trial : trials[index]) {
        const double change = kernel.change[trial.candidate] = median(trial.changes);
        if (change < std::min(kernel.change[kernel.winner], -LeastGain * token))
          kernel.winner = trial.candidate;
      }
    }
  }

  /// Each winner was timed among default neighbours, and will run among other winners.
  void confirm() {
    note("confirming the winners together");
    TunedTiles winners;
    for (const TunedKernel &kernel : tuning.kernels)
      winners[kernel.key] = kernel.candidates[kernel.winner];
    Plan plan = defaults;
    plan.programs.push_back({.launches = compileStep(plan, winners)});
    TrialBench bench(device, plan, input.checkpoints());
    std::vector<double> before, after;
    for (int pair = 0; pair < ConfirmingPairs; ++pair) {
      before.push_back(bench.microsecondsPerStep(decodeProgram(plan)));
      after.push_back(bench.microsecondsPerStep(plan.programs.back()));
    }
    tuning.defaultMicroseconds = median(before);
    tuning.tunedMicroseconds = median(after);
  }

  const CompilerInput &input;
  const CompileOptions &options;
  Device &device;
  double budget;
  engine::Stopwatch clock;
  Plan defaults;
  Tuning tuning;
  std::vector<std::vector<Trial>> trials; // For each of `tuning.kernels`.
};

} // namespace

Tuning tune(const CompilerInput &input, const CompileOptions &options, Device &device,
            double seconds) {
  return Tuner(input, options, device, seconds).run();
}

TunedTiles Tuning::tiles() const {
  TunedTiles tiles;
  for (const TunedKernel &kernel : kernels)
    tiles[kernel.key] = kernel.candidates[winnersAreFaster() ? kernel.winner : 0];
  return tiles;
}

} // namespace mlxcel
