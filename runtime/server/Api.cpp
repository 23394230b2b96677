#include "runtime/server/Api.h"

#include "runtime/engine/Engine.h"
#include "runtime/engine/Model.h"
#include "runtime/server/Answer.h"
#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <ctime>

namespace mlxcel::server {
namespace {

constexpr size_t MaxNotes = 256; // Clients choose the names in them.

void sendJson(HttpResponse &response, const Json &value) {
  response.send(200, "application/json", serialize(value));
}

void logCompletion(const engine::Completion &end) {
  bool hasRate = end.tokens.size() > 1 && end.decodeSeconds > 0;
  note("{} prompt tokens ({} cached) in {:.2f} s, {} new{}: {}", end.promptTokens, end.cachedTokens,
       end.promptSeconds, end.tokens.size(),
       hasRate ? fmt::format(" at {:.1f} tok/s",
                             static_cast<double>(end.tokens.size() - 1) / end.decodeSeconds)
               : "",
       end.reason == engine::FinishReason::Error ? end.error
                                                 : engine::finishReasonName(end.reason));
}

} // namespace

Api::Api(engine::Model &model, engine::Scheduler &scheduler, ApiOptions options)
    : model(model), scheduler(scheduler), options(std::move(options)),
      context(model.engine().context()), startTime(std::time(nullptr)) {}

void Api::admit(const HttpRequest &request, HttpResponse &response) {
  options.access.admit(request, response);
}

void Api::handle(const HttpRequest &request, HttpResponse &response) {
  try {
    route(request, response);
  } catch (const HttpError &) {
    throw;
  } catch (const engine::PromptTooLong &error) {
    throw HttpError(400, error.what(),
                    request.path.ends_with("chat/completions") ? "messages" : "prompt",
                    "context_length_exceeded");
  } catch (const Error &error) {
    throw HttpError(400, error.what());
  } catch (const std::exception &error) {
    note("a request failed: {}", error.what());
    throw HttpError(500, error.what());
  }
}

void Api::refuse(const HttpRequest &, const HttpError &error, HttpResponse &response) {
  metrics.recordRefusal(error.status);
  response.send(error.status, "application/json", errorBody(error));
}

void Api::stop() {
  std::lock_guard lock(submitting);
  isStopped = true;
  scheduler.stop();
}

void Api::route(const HttpRequest &request, HttpResponse &response) {
  constexpr std::pair<std::string_view, void (Api::*)(Body &, HttpResponse &)> Posts[] = {
      {"/v1/chat/completions", &Api::chat},
      {"/v1/completions", &Api::complete},
      {"/tokenize", &Api::tokenize},
      {"/detokenize", &Api::detokenize}};
  const std::string &path = request.path;
  if (request.method == "OPTIONS")
    return response.send(204, "", "");
  auto matches = [&](std::string_view route, std::string_view method) {
    if (path == route && (request.method == "HEAD" ? "GET" : request.method) != method) {
      response.setHeader("Allow", method);
      throw HttpError(405, fmt::format("{} takes {}", printable(route), method));
    }
    return path == route;
  };
  for (auto [route, post] : Posts)
    if (matches(route, "POST")) {
      Body body(request.body);
      return (this->*post)(body, response);
    }
  if (matches("/health", "GET"))
    return sendJson(response, {{"status", "ok"}});
  if (matches("/metrics", "GET"))
    return response.send(200, "text/plain; version=0.0.4", metrics.render(scheduler.load()));
  if (matches("/v1/models", "GET"))
    return sendJson(response, {{"object", "list"}, {"data", Json::array({describeModel()})}});
  if (path.starts_with("/v1/models/") && matches(path, "GET"))
    return sendJson(response, describeModel());
  throw HttpError(404, fmt::format("there is no route '{}'", printable(path)));
}

Json Api::describeModel() const {
  return {{"id", model.name()},   {"object", "model"},        {"created", startTime},
          {"owned_by", "mlxcel"}, {"max_model_len", context}, {"context_length", context}};
}

engine::Request Api::requestDefaults() const {
  engine::Request request = options.defaults;
  if (!options.hasFixedSeed)
    request.sampler.seed = randomSeed();
  return request;
}

void Api::prepareChat(Body &body) const {
  if (!jsonMember(body.json, "messages").is_array() || body.json["messages"].empty())
    refuseField("messages", "must be a list of at least one message");
  if (jsonMember(body.json, "chat_template_kwargs").size() > limits::TemplateVariables)
    refuseField("chat_template_kwargs",
                fmt::format("has more than {} variables", limits::TemplateVariables));
  // `reasoning_effort` must not lose to the server's default for `enable_thinking`.
  bool setsEffort = body.text("reasoning_effort").has_value();
  bool setsThinking = jsonMember(body.json, "chat_template_kwargs").contains("enable_thinking");
  options.addChatDefaults(body.json);
  if (setsEffort && !setsThinking && jsonMember(body.json, "chat_template_kwargs").is_object())
    body.json["chat_template_kwargs"].erase("enable_thinking");
}

void Api::chat(Body &body, HttpResponse &response) {
  prepareChat(body);
  run(readChatJob(body, requestDefaults(), model), body, response);
}

void Api::complete(Body &body, HttpResponse &response) {
  run(readCompletionJob(body, requestDefaults(), model), body, response);
}

void Api::run(Job job, Body &body, HttpResponse &response) {
  if (std::string name = body.text("model").value_or(model.name()); name != model.name())
    noteOnce(fmt::format("a request for the model '{}' is answered by {}", printable(name),
                         model.name()));
  for (const std::string &name : body.untakenFields())
    noteOnce(fmt::format("the field '{}' is ignored", printable(name)));
  body.json = nullptr; // It can be large, and the wait long.

  Inbox inbox(job.streams);
  {
    std::lock_guard lock(submitting);
    if (isStopped)
      throw HttpError(503, "the server is stopping");
    if (scheduler.load().waiting + job.choices.size() > limits::QueuedChoices) {
      response.setHeader("Retry-After", "1");
      throw HttpError(429,
                      fmt::format("the queue is full: it holds {} replies", limits::QueuedChoices),
                      {}, "queue_full");
    }
    ++lastGroup;
    for (size_t choice = 0; choice < job.choices.size(); ++choice) {
      engine::Request request = job.request(choice);
      request.group = lastGroup;
      scheduler.submit(std::move(request),
                       inbox.listener(choice, [this](const engine::Completion &end) {
                         metrics.record(end);
                         logCompletion(end);
                       }));
    }
  }
  answer(job, inbox, model.name(), response);
}

/// llama.cpp's clients send `content` and `add_special`, and vLLM's the other names.
void Api::tokenize(Body &body, HttpResponse &response) {
  std::vector<int32_t> tokens;
  if (body.json.contains("messages")) {
    prepareChat(body);
    tokens = model.chatTemplate().prompt(body.json, model.tokenizer()).tokens;
  } else if (std::optional<std::string> content = body.text("content")) {
    tokens = model.tokenizer().encode(*content, body.flag("add_special").value_or(false));
  } else if (std::optional<std::string> prompt = body.text("prompt")) {
    tokens = model.tokenizer().encode(*prompt, body.flag("add_special_tokens").value_or(true));
  } else {
    refuseField("prompt", "or 'content' or 'messages' is required");
  }
  sendJson(response, {{"tokens", tokens}, {"count", tokens.size()}, {"max_model_len", context}});
}

void Api::detokenize(Body &body, HttpResponse &response) {
  std::vector<int32_t> tokens = readTokenIds(body.take("tokens"), "tokens");
  if (tokens.size() > limits::DetokenizedIds)
    refuseField("tokens", fmt::format("holds more than {} ids", limits::DetokenizedIds));
  std::string text = model.tokenizer().decode(tokens);
  sendJson(response, {{"content", text}, {"prompt", text}});
}

void Api::noteOnce(const std::string &line) {
  std::lock_guard lock(noting);
  if (noted.size() < MaxNotes && noted.insert(line).second)
    logLine(line);
}

} // namespace mlxcel::server
