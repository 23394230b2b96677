#include "runtime/engine/Stopwatch.h"
#include "runtime/plan/Executor.h"
#include "runtime/support/Log.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/PromptFlags.h"
#include "tools/run/RankFlags.h"
#include "tools/run/RequestFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

double rate(size_t tokens, double seconds) { return seconds > 0 ? double(tokens) / seconds : 0; }

double prefillRate(const engine::Completion &reply) {
  return rate(reply.promptTokens, reply.promptSeconds);
}

/// The first token belongs to the prompt's time.
double decodeRate(const engine::Completion &reply) {
  return reply.tokens.empty() ? 0 : rate(reply.tokens.size() - 1, reply.decodeSeconds);
}

double total(const std::vector<engine::LoadPhase> &phases) {
  double seconds = 0;
  for (const engine::LoadPhase &phase : phases)
    seconds += phase.seconds;
  return seconds;
}

Json toJson(const engine::Completion &reply, const std::vector<engine::LoadPhase> &phases) {
  return {{"text", reply.text},
          {"tokens", reply.tokens},
          {"prompt_tokens", reply.promptTokens},
          {"finish_reason", engine::finishReasonName(reply.reason)},
          {"timings",
           {{"first_token_ms", total(phases) * 1e3},
            {"prefill_ms", reply.promptSeconds * 1e3},
            {"decode_ms", reply.decodeSeconds * 1e3},
            {"prefill_tok_s", prefillRate(reply)},
            {"decode_tok_s", decodeRate(reply)}}},
          {"draft", {{"proposed", reply.draftsProposed}, {"accepted", reply.draftsAccepted}}}};
}

void noteSummary(const engine::Completion &reply, bool filledContext) {
  note("{} prompt tokens at {:.1f} a second, {} new at {:.1f} a second{}{}", reply.promptTokens,
       prefillRate(reply), reply.tokens.size(), decodeRate(reply),
       reply.draftsProposed
           ? fmt::format(", {} of {} drafts accepted", reply.draftsAccepted, reply.draftsProposed)
           : "",
       filledContext ? "; the context is full" : "");
}

void noteProfile(const std::vector<engine::LoadPhase> &phases, const Device &device) {
  note("{:<22}{:10.1f} ms", "first token", total(phases) * 1e3);
  for (const engine::LoadPhase &phase : phases)
    note("  {:<20}{:10.1f} ms", phase.name, phase.seconds * 1e3);
  for (const auto &[call, count] : device.driverCalls())
    note("{:<22}{:10}", call, count);
}

void generate(Settings &settings) {
  if (followIfAsked(settings))
    return;
  if (settings.isOn("no_chat_template"))
    for (const char *other : {"request", "system", "image"})
      settings.allowOneOf({"no_chat_template", other});
  settings.allowOneOf({"token_ids", "system"});
  const PromptInput input(settings);
  engine::Stopwatch clock;
  const LocatedModel located = locateModel(settings);
  std::vector<engine::LoadPhase> phases{{"locate", clock.lap()}};

  engine::Model model(located, loadOptions(settings, true));
  phases.insert(phases.end(), model.phases().begin(), model.phases().end());
  clock.lap();
  engine::Request request = requestDefaults(settings, model.checkpoint());
  input.fill(request, model, !settings.isOn("no_chat_template"));
  phases.push_back({"tokenize", clock.lap()});

  const bool asJson = settings.isOn("json");
  engine::Listener listener;
  if (!asJson) {
    listener.onToken = [](const engine::TokenEvent &event) { printText(event.text); };
    listener.onFinish = [](const engine::Completion &reply) {
      if (!reply.text.empty() && !reply.text.ends_with('\n'))
        printText("\n");
    };
  }
  const engine::Completion reply =
      model.makeScheduler({.enabled = false})->complete(request, listener);
  phases.push_back({"prefill", reply.promptSeconds});

  if (!asJson) {
    noteSummary(reply, reply.reason == engine::FinishReason::Length &&
                           std::ssize(reply.tokens) < request.maxTokens);
    if (settings.isOn("profile"))
      noteProfile(phases, model.device());
    return;
  }
  Json result = toJson(reply, phases);
  if (request.sampler.temperature > 0)
    result["seed"] = request.sampler.seed;
  if (settings.isOn("profile")) {
    for (const engine::LoadPhase &phase : phases)
      result["profile"][phase.name + "_ms"] = phase.seconds * 1e3;
    for (const auto &[call, count] : model.device().driverCalls())
      result["cuda"][call] = count;
  }
  printJson(result);
}

} // namespace

Command generateCommand() {
  return {
      "generate",
      "Answer one prompt",
      {"mlxcel-run generate -m HuggingFaceTB/SmolLM2-135M-Instruct -p 'Why is the sky blue?'",
       "mlxcel-run generate -m model.gguf -f letter.txt --temp 0.7 --seed 1 --prompt-lookup"},
      join({optionsOf(OptionGroup::Model), optionsOf(OptionGroup::Input),
            optionsOf(OptionGroup::Sampler), optionsOf(OptionGroup::Template),
            optionsOf(OptionGroup::Generate), optionsOf(OptionGroup::Draft)}),
      generate,
      {"model", "prompt", "file", "image", "system", "max_tokens", "temp", "context", "device"}};
}

} // namespace mlxcel
