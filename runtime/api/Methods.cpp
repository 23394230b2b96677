#include "runtime/api/Methods.h"

#include "runtime/engine/Engine.h"
#include "runtime/engine/FromSettings.h"
#include "runtime/server/Body.h"
#include "runtime/server/Inbox.h"
#include "runtime/server/Job.h"
#include "runtime/server/Limits.h"
#include "runtime/server/completions/Choice.h"
#include "runtime/support/Cancellation.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/text/Tokenizer.h"

namespace mlxcel::api {
namespace {

using server::Body, server::Inbox, server::Job;
using Scores = std::vector<engine::TokenLogprobs>;

constexpr std::chrono::milliseconds CancellationCheck{20};

/// The server must bear with its clients' fields. Here an unknown one is a slip of the pen.
void refuseUnknownFields(const Body &body) {
  for (const std::string &name : body.untakenFields())
    fail("unknown option '{}'", printable(name));
}

/// Shows `visit` each event of the job's replies, until all have ended.
void run(Loaded &loaded, const Job &job, const Body &body,
         const std::function<void(const Inbox::Event &)> &visit) {
  refuseUnknownFields(body);
  for (const std::string &remark : body.remarks)
    note("note: {}", printable(remark));
  Inbox inbox(job.streams);
  {
    const std::lock_guard lock(loaded.submitting);
    job.submitTo(*loaded.scheduler, ++loaded.lastGroup,
                 [&](size_t choice) { return inbox.listener(choice, [](const auto &) {}); });
  }
  for (size_t unfinished = job.choices(); unfinished; throwIfCancelled())
    for (const Inbox::Event &event : inbox.receive(CancellationCheck)) {
      if (const auto *end = std::get_if<engine::Completion>(&event.content)) {
        if (end->reason == engine::FinishReason::Error)
          throw Error(end->error);
        if (end->reason == engine::FinishReason::Cancelled)
          throw Cancelled();
        --unfinished;
      }
      visit(event);
    }
}

/// Emits OpenAI's choices: each whole when it ends or, for a stream, piece by piece.
void reply(Loaded &loaded, const Job &job, const Body &body, const Emit &emit) {
  const text::Tokenizer &tokenizer = loaded.model.tokenizer();
  std::vector<std::unique_ptr<server::Choice>> choices(job.choices());
  for (auto &choice : choices)
    choice = job.chat ? makeChatChoice(tokenizer, job.settings, *job.chat)
                      : server::makeTextChoice(tokenizer, job.settings, {});
  run(loaded, job, body, [&](const Inbox::Event &event) {
    server::Choice &choice = *choices[event.choice];
    const auto *end = std::get_if<engine::Completion>(&event.content);
    if (end)
      choice.finish(*end);
    else
      choice.addToken(std::get<engine::TokenEvent>(event.content));
    Json part = end || job.streams ? choice.take(job.streams) : Json();
    if (part.is_null())
      return;
    std::string logprobs;
    choice.takeLogprobs([&](std::string_view text) { logprobs += text; });
    part["logprobs"] = parseJson(logprobs, "the log-probabilities");
    part["index"] = event.choice;
    if (end)
      part.update({{"tokens", end->tokens},
                   {"prompt_tokens", end->promptTokens},
                   {"cached_tokens", end->cachedTokens}});
    emit(compactJson(part));
  });
}

void chat(Loaded &loaded, Body &body, const Emit &emit) {
  checkChatFields(body);
  addTemplateDefaults(body.json, loaded.settings);
  reply(loaded, readChatJob(body, loaded.defaults, loaded.model), body, emit);
}

void generate(Loaded &loaded, Body &body, const Emit &emit) {
  if (body.flag("echo").value_or(false))
    server::refuseField("echo", "is not supported: 'score' gives a text's log-probabilities");
  reply(loaded, readCompletionJob(body, loaded.defaults, loaded.model), body, emit);
}

void score(Loaded &loaded, Body &body, const Emit &emit) {
  Job job = readCompletionJob(body, {.maxTokens = 0}, loaded.model);
  job.settings.scoreFrom = body.integer("from", 1).value_or(1);
  job.settings.topLogprobs = 1;
  run(loaded, job, body, [&](const Inbox::Event &event) {
    const auto *scores = std::get_if<Scores>(&event.content);
    if (!scores)
      return;
    std::vector<float> logprobs;
    bool isGreedy = true;
    for (const engine::TokenLogprobs &each : *scores) {
      logprobs.push_back(std::max(each.logprob, std::numeric_limits<float>::lowest()));
      isGreedy = isGreedy && each.top.front().token == each.token;
    }
    emit(compactJson({{"index", event.choice}, {"logprobs", logprobs}, {"is_greedy", isGreedy}}));
  });
}

void tokenize(Loaded &loaded, Body &body, const Emit &emit) {
  const text::Tokenizer &tokenizer = loaded.model.tokenizer();
  const std::string text = body.text("text").value_or("");
  const bool addsSpecial = body.flag("add_special_tokens").value_or(true);
  refuseUnknownFields(body);
  emit(compactJson(
      {{"tokens", addsSpecial ? tokenizer.encodePrompt(text) : tokenizer.encode(text, false)}}));
}

void detokenize(Loaded &loaded, Body &body, const Emit &emit) {
  const text::Tokenizer &tokenizer = loaded.model.tokenizer();
  const std::vector<int32_t> tokens = server::readTokenIds(body.take("tokens"), "tokens");
  refuseUnknownFields(body);
  const int vocabulary = std::max(loaded.model.engine().vocabulary(), tokenizer.size());
  for (const int32_t token : tokens)
    if (token >= vocabulary)
      fail("the token {} is outside the vocabulary of {}", token, vocabulary);
  emit(compactJson({{"text", tokenizer.decode(tokens)}}));
}

void describe(Loaded &loaded, Body &, const Emit &emit) {
  emit(compactJson({{"name", loaded.model.name()},
                    {"device", loaded.model.device().description()},
                    {"context", loaded.model.engine().context()},
                    {"choices_per_call", server::limits::ChoicesPerRequest}}));
}

} // namespace

void answer(Loaded &loaded, std::string_view method, std::string body, const Emit &emit) {
  constexpr std::pair<std::string_view, void (*)(Loaded &, Body &, const Emit &)> Methods[] = {
      {"chat", chat},         {"generate", generate},     {"score", score},
      {"tokenize", tokenize}, {"detokenize", detokenize}, {"describe", describe}};
  server::HttpRequest request{.body = std::move(body)};
  Body fields(request);
  for (const auto &[name, function] : Methods)
    if (name == method)
      return function(loaded, fields, emit);
  fail("there is no method '{}'", printable(method));
}

} // namespace mlxcel::api
