#include "runtime/measure/Workload.h"

#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/measure/Replay.h"
#include "runtime/support/Statistics.h"

namespace mlxcel {
namespace {

/// A batch's first sequence decodes a token between each two pieces of the others' prompts, and
/// must still be decoding when the timing ends.
int tokensToGenerate(const Workload &workload) {
  const int pieces = workload.promptTokens / Target().prefillRows + 2;
  return workload.newTokens + (workload.batch - 1) * pieces;
}

int neededContext(const Workload &workload) {
  return workload.promptTokens + tokensToGenerate(workload) + 2 * kernels::MaxSequenceRows;
}

engine::Request requestOf(engine::Model &model, const Workload &workload, int sequence) {
  return {.prompt =
              engine::madeUpPrompt(workload.promptTokens, model.engine().vocabulary(), sequence),
          .maxTokens = tokensToGenerate(workload),
          .ignoreEos = true};
}

std::vector<std::vector<int32_t>> plainTexts(engine::Model &model, const Workload &workload) {
  engine::Scheduler scheduler(model.engine(), model.tokenizer(), {.prefixes = {.enabled = false}});
  std::vector<std::vector<int32_t>> texts(workload.batch);
  for (int sequence = 0; sequence < workload.batch; ++sequence) {
    const engine::Request request = requestOf(model, workload, sequence);
    texts[sequence] = request.prompt.tokens;
    scheduler.submit(request,
                     {.onToken = [&text = texts[sequence]](const engine::TokenEvent &event) {
                       text.push_back(event.token);
                     }});
  }
  scheduler.drain();
  return texts;
}

} // namespace

engine::LoadOptions Workload::fit(engine::LoadOptions options) const {
  if (options.context && *options.context < promptTokens + tokensToGenerate(*this))
    fail("{} prompt tokens and {} new ones do not fit the context of {}", promptTokens,
         tokensToGenerate(*this), *options.context);
  options.context = options.context.value_or(neededContext(*this));
  options.slots = batch;
  return options;
}

WorkloadTimes runWorkload(engine::Model &model, const Workload &workload) {
  engine::SchedulerOptions options = model.schedulerOptions({.enabled = false});
  std::optional<ReplayingDrafter> replay;
  if (workload.replayedAcceptance) {
    if (!options.drafter)
      fail("--replay-acceptance needs a drafter, such as --draft-kind mtp");
    options.drafter = &replay.emplace(*options.drafter, plainTexts(model, workload),
                                      *workload.replayedAcceptance);
  }
  engine::Scheduler scheduler(model.engine(), model.tokenizer(), options);
  WorkloadTimes times;
  std::vector<bool> hasBegun(workload.batch);
  int begun = 0, decoded = 0;
  std::vector<double> rounds;
  std::string error;
  ExpertLookups afterPrompts;
  engine::Stopwatch stopwatch;

  for (int sequence = 0; sequence < workload.batch; ++sequence) {
    const auto onToken = [&, sequence](const engine::TokenEvent &) {
      if (begun == workload.batch && ++decoded == workload.decodedTokens())
        times.decodeSeconds = stopwatch.lap();
      if (!hasBegun[sequence] && ++begun == workload.batch) {
        times.prefillSeconds = stopwatch.lap();
        afterPrompts = model.engine().expertLookups().value_or(ExpertLookups());
      }
      hasBegun[sequence] = true;
    };
    const auto onFinish = [&](const engine::Completion &completion) {
      times.draftsProposed += completion.draftsProposed;
      times.draftsAccepted += completion.draftsAccepted;
      if (completion.reason == engine::FinishReason::Error)
        error = completion.error;
    };
    scheduler.submit(requestOf(model, workload, sequence),
                     {.onToken = onToken, .onFinish = onFinish, .onRound = [&](double seconds) {
                        rounds.push_back(seconds);
                      }});
  }
  stopwatch.lap();
  scheduler.drain();
  if (!error.empty())
    fail("{}", error);
  if (decoded < workload.decodedTokens())
    fail("only {} of {} tokens were decoded: the context of {} is too short", decoded,
         workload.decodedTokens(), model.engine().context());
  times.roundSeconds = rounds.empty() ? 0 : median(rounds);
  if (const std::optional<ExpertLookups> lookups = model.engine().expertLookups()) {
    const uint64_t hits = lookups->hits - afterPrompts.hits,
                   misses = lookups->misses - afterPrompts.misses;
    times.expertHitRate = double(hits) / double(std::max<uint64_t>(hits + misses, 1));
  }
  return times;
}

} // namespace mlxcel
