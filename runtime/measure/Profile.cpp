#include "runtime/measure/Profile.h"

#include "runtime/engine/DeviceChoice.h"
#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Placement.h"
#include "runtime/support/Statistics.h"

#include <algorithm>

namespace mlxcel {
namespace {

using Runs = std::vector<std::vector<TimedPhase>>;

struct TimedStep {
  const Program *program;
  StepRows rows;
  Runs runs;
};

Peaks measurePeaks(Device &device) {
  // An instruction holds this many times more 8-bit products than bfloat16 or float32 ones.
  const int integerFactor = device.target().isCuda() ? 2 : 4;
  const double bytes = device.measureReadBytesPerSecond();
  const double floats = device.measureFloatProductsPerSecond();
  return {bytes, floats, integerFactor * floats};
}

auto findStage(std::vector<TimedStage> &stages, int kernel, int phase) {
  return std::ranges::find_if(stages, [&](const TimedStage &stage) {
    return stage.kernel == kernel && stage.phase == phase;
  });
}

void addStages(Profile &profile, const TimedStep &step) {
  for (const TimedStage &stage :
       timeStages(profile.plan, *step.program, step.rows.position, step.runs)) {
    const auto earlier = findStage(profile.stages, stage.kernel, stage.phase);
    if (earlier == profile.stages.end()) {
      profile.stages.push_back(stage);
      continue;
    }
    earlier->count += stage.count;
    earlier->busy += stage.busy;
    earlier->gap += stage.gap;
    earlier->noise += stage.noise;
  }
}

void extendTimeline(Profile &profile, const TimedStep &step) {
  std::vector<TimedPhase> run = step.runs[step.runs.size() / 2];
  std::ranges::sort(run, {}, &TimedPhase::start);
  const double soFar =
      profile.timeline.empty() ? 0 : std::ranges::max(profile.timeline, {}, &StageRun::end).end;
  const double shift = soFar - run.front().start;
  for (const TimedPhase &timed : run) {
    const Launch &launch = step.program->launches[timed.launch];
    const auto stage = findStage(profile.stages, launch.kernel, timed.phase);
    profile.timeline.push_back({int(stage - profile.stages.begin()), timed.launch,
                                scopeOf(profile.plan, *step.program, launch), timed.start + shift,
                                timed.end + shift});
  }
}

Profile profileOf(engine::Model &model, const std::vector<TimedStep> &steps,
                  double unprofiledSeconds, int hostThreads) {
  const Plan &plan = model.engine().plan();
  Profile profile{.plan = plan,
                  .mode = steps.front().program->mode,
                  .unprofiledMicroseconds = 1e6 * unprofiledSeconds,
                  .peaks = measurePeaks(model.device())};
  const Peaks hostPeaks =
      hasHostKernels(plan) ? measurePeaks(*engine::openDevice("cpu", hostThreads)) : Peaks();
  for (const TimedStep &step : steps) {
    profile.programs.push_back(step.program);
    addStages(profile, step);
    extendTimeline(profile, step);
    profile.noise += tokenNoise(step.runs);
    for (const Launch &launch : step.program->launches)
      profile.floors[launch.kernel] += floorOf(
          plan, launch, step.rows, plan.kernels[launch.kernel].onHost ? hostPeaks : profile.peaks);
  }
  return profile;
}

std::vector<TimedStep> piecesOf(const engine::Engine &engine, int tokens) {
  // A prompt's last token goes through the decode step, so this one has one more.
  const engine::Prompt prompt = engine::madeUpPrompt(tokens + 1, engine.vocabulary());
  const engine::PrefillPlan cuts = engine.planPrefill(prompt);
  std::vector<TimedStep> pieces;
  for (int position = 0; position < tokens; position = cuts.pieceAt(position).end()) {
    const auto rows = int(cuts.pieceAt(position).tokens.size());
    pieces.push_back({engine.plan().find(Entry::Kind::Generate, Mode::Prefill, rows),
                      {.rowsEach = rows, .position = position}});
  }
  return pieces;
}

double secondsOfPrompt(engine::Engine &engine, int tokens) {
  const engine::Sequence sequence = engine.open();
  const engine::Stopwatch stopwatch;
  engine::prefillMadeUpPrompt(engine, sequence, tokens);
  engine.executor().finish();
  const double seconds = stopwatch.seconds();
  engine.close(sequence);
  return seconds;
}

} // namespace

Profile profileToken(engine::Model &model, const Workload &workload, int hostThreads) {
  const Program &program = decodeProgram(model.engine().plan(), workload.batch);
  runWorkload(model, workload); // Pages, caches and clocks are cold at first.
  const WorkloadTimes times = runWorkload(model, workload);
  const double unprofiled = times.decodeSeconds * workload.batch / workload.decodedTokens();
  const TimedStep step{
      &program,
      {.sequences = workload.batch, .position = workload.depth()},
      model.engine().executor().profile(program, [&] { runWorkload(model, workload); })};
  Profile profile = profileOf(model, {step}, unprofiled, hostThreads);
  profile.expertHitRate = times.expertHitRate;
  return profile;
}

Profile profilePrompt(engine::Model &model, int tokens, int runs, int hostThreads) {
  engine::Engine &engine = model.engine();
  const auto readPrompts = [&] {
    std::vector<double> seconds(runs);
    std::ranges::generate(seconds, [&] { return secondsOfPrompt(engine, tokens); });
    return median(seconds);
  };
  secondsOfPrompt(engine, tokens); // To warm up.
  const double unprofiled = readPrompts();

  // An executor times one program at a time, whose runs are those of its pieces in turn.
  std::vector<TimedStep> pieces = piecesOf(engine, tokens);
  std::map<const Program *, std::vector<TimedStep *>> byProgram;
  for (TimedStep &piece : pieces)
    byProgram[piece.program].push_back(&piece);
  for (const auto &[program, own] : byProgram) {
    Runs timed = engine.executor().profile(*program, readPrompts);
    for (size_t run = 0; run < timed.size(); ++run)
      own[run % own.size()]->runs.push_back(std::move(timed[run]));
  }
  return profileOf(model, pieces, unprofiled, hostThreads);
}

} // namespace mlxcel
