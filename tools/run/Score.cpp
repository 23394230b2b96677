#include "runtime/engine/Engine.h"
#include "runtime/text/Tokenizer.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/Npy.h"
#include "tools/run/PromptFlags.h"
#include "tools/run/RankFlags.h"
#include "tools/run/RequestFlags.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <numeric>

namespace mlxcel {
namespace {

double sum(const std::vector<float> &logprobs) {
  return std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
}

/// Shows `visit` the logits after each token: the first `promptLength` are read as generation reads
/// a prompt, so that both round alike, and the rest one at a time.
void readLogits(engine::Engine &engine, const engine::Prompt &whole, int promptLength,
                const engine::LogitsVisitor &visit) {
  const std::span tokens = whole.tokens;
  if (!whole.pictures.empty() && promptLength <= whole.pictures.back().end())
    fail("--decode-after must leave the images to prefill: they end at token {}",
         whole.pictures.back().end() + 1);
  const engine::Prompt prompt{{tokens.begin(), tokens.begin() + promptLength}, {}, whole.pictures};
  int position = engine.planPrefill(prompt).tailStart();
  const engine::Sequence sequence = engine.open();
  engine.setPictures(sequence, prompt.pictures);
  engine.score(sequence, tokens.first(position), visit);
  while (position < std::ssize(tokens)) {
    const int rows = std::max(promptLength - position, 1);
    const engine::StepInput input{sequence, tokens.subspan(position, rows)};
    engine.step({&input, 1});
    for (int row = 0; row < rows; ++row)
      visit(position++, engine.logits(row));
  }
  engine.close(sequence);
}

void scoreText(engine::Engine &engine, const engine::Prompt &prompt, const Settings &settings) {
  const std::vector<int32_t> &tokens = prompt.tokens;
  if (tokens.empty())
    fail("there is nothing to score: the input has no tokens");
  if (std::ssize(tokens) > engine.context())
    throw engine::PromptTooLong(tokens.size(), engine.context());
  engine.checkTokens(tokens);
  std::optional<NpyWriter> out;
  if (settings.has("logits_out"))
    out.emplace(settings.path("logits_out"), tokens.size(), engine.vocabulary());

  std::vector<float> logprobs;
  const int promptLength = int(
      std::min<size_t>(settings.integer("decode_after").value_or(tokens.size()), tokens.size()));
  readLogits(engine, prompt, promptLength, [&](int position, std::span<const float> logits) {
    const bool isLast = position + 1 == std::ssize(tokens);
    const float logprob = engine::logprobsOf(logits, isLast ? 0 : tokens[position + 1]).logprob;
    if (std::isnan(logprob))
      throw engine::BrokenLogits(position);
    if (!isLast)
      logprobs.push_back(logprob);
    if (out)
      out->addRow(logits);
  });
  if (out)
    out->finish();

  // NaN for a single token, which JSON gives as null.
  const double perplexity = std::exp(-sum(logprobs) / double(logprobs.size()));
  if (settings.isOn("json"))
    printJson({{"tokens", tokens}, {"logprobs", logprobs}, {"perplexity", perplexity}});
  else if (logprobs.empty())
    printText("1 token, which has no log-probability\n");
  else
    printText(fmt::format("{} tokens, log-likelihood {:.4f}, perplexity {:.4f}\n", tokens.size(),
                          sum(logprobs), perplexity));
}

Json scoreContinuation(engine::Scheduler &scheduler, const engine::Prompt &context,
                       const std::string &text, const std::vector<int32_t> &tokens) {
  engine::Request request{.prompt = context, .maxTokens = 0, .topLogprobs = 1};
  request.scoreFrom = int(context.tokens.size());
  request.prompt.tokens.insert(request.prompt.tokens.end(), tokens.begin(), tokens.end());

  std::vector<float> logprobs;
  bool isGreedy = true;
  scheduler.complete(request,
                     {.onPromptScored = [&](const std::vector<engine::TokenLogprobs> &scores) {
                       for (const engine::TokenLogprobs &score : scores) {
                         logprobs.push_back(score.logprob);
                         isGreedy = isGreedy && score.top.front().token == score.token;
                       }
                     }});
  return {{"text", text},
          {"tokens", tokens},
          {"logprobs", logprobs},
          {"log_likelihood", sum(logprobs)},
          {"is_greedy", isGreedy}};
}

void scoreContinuations(engine::Model &model, const engine::Prompt &context,
                        const Settings &settings) {
  if (context.tokens.empty())
    fail("a continuation needs a context of at least one token");
  const std::unique_ptr<engine::Scheduler> scheduler = model.makeScheduler();
  Json results = Json::array();
  for (const std::string &text : settings.texts("continuation")) {
    results.push_back(
        scoreContinuation(*scheduler, context, text, model.tokenizer().encode(text, false)));
    if (!settings.isOn("json"))
      printText(fmt::format("{:.4f}\t{}\n", double(results.back()["log_likelihood"]), text));
  }
  if (settings.isOn("json"))
    printJson({{"tokens", context.tokens}, {"continuations", results}});
}

void score(Settings &settings) {
  if (followIfAsked(settings))
    return;
  settings.allowOneOf({"continuation", "decode_after"});
  settings.allowOneOf({"continuation", "logits_out"});
  const PromptInput input(settings);
  const LocatedModel located = locateModel(settings);
  engine::LoadOptions options = loadOptions(settings);
  options.draft = {};
  engine::Model model(located, options);

  const engine::Prompt prompt = input.encode(model, false);
  if (settings.has("continuation"))
    scoreContinuations(model, prompt, settings);
  else
    scoreText(model.engine(), prompt, settings);
}

} // namespace

Command scoreCommand() {
  return {"score",
          "Give a text's log-probabilities and perplexity, or rank its continuations",
          {"mlxcel-run score -m model.toml -f article.txt",
           "mlxcel-run score -m model.toml -p 'The sky is' --continuation ' blue' --continuation "
           "' green'"},
          join({optionsOf(OptionGroup::Model), optionsOf(OptionGroup::Input),
                optionsOf(OptionGroup::Score), optionsOf(OptionGroup::Template)}),
          score};
}

} // namespace mlxcel
