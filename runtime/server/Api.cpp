#include "runtime/server/Api.h"

#include "runtime/engine/Engine.h"
#include "runtime/engine/Model.h"
#include "runtime/server/Body.h"
#include "runtime/server/Errors.h"
#include "runtime/server/Limits.h"
#include "runtime/server/completions/CompletionWriter.h"
#include "runtime/server/messages/MessagesRequest.h"
#include "runtime/server/messages/MessagesWriter.h"
#include "runtime/server/responses/ResponsesWriter.h"
#include "runtime/support/FieldError.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <ctime>

namespace mlxcel::server {
namespace {

constexpr size_t MaxNotes = 256; // Clients choose the names in them.

void sendJson(HttpResponse &response, const Json &value) {
  response.send(200, "application/json", text::compactJson(value));
}

/// Every route may be asked for with or without "/v1".
std::string_view routeOf(std::string_view path) {
  return path.starts_with("/v1/") ? path.substr(3) : path;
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
      context(model.engine().context()), vocabulary(model.engine().vocabulary()),
      startTime(std::time(nullptr)) {}

void Api::admit(const HttpRequest &request, HttpResponse &response) {
  options.access.admit(request, response);
}

void Api::handle(HttpRequest &request, HttpResponse &response) {
  try {
    route(request, response);
  } catch (const HttpError &) {
    throw;
  } catch (const Error &error) {
    throw HttpError(400, error.what());
  } catch (const std::exception &error) {
    note("a request failed: {}", error.what());
    throw HttpError(500, error.what());
  }
}

void Api::refuse(const HttpRequest &request, const HttpError &error, HttpResponse &response) {
  recordRefusal(request.path.empty() ? "a connection" : request.method + ' ' + request.path, error);
  const bool isAnthropic = routeOf(request.path).starts_with("/messages");
  response.send(error.status, "application/json",
                text::compactJson(isAnthropic ? anthropicError(error) : openAiError(error)));
}

void Api::recordRefusal(std::string_view what, const HttpError &error) {
  metrics.recordRefusal(error.status);
  note("refused {} with {}: {}", printable(what), error.status, printable(error.what()));
}

void Api::stop() {
  std::lock_guard lock(submitting);
  isStopped = true;
  scheduler.stop();
}

void Api::route(HttpRequest &request, HttpResponse &response) {
  constexpr std::pair<std::string_view, void (Api::*)(Body &, HttpResponse &)> Posts[] = {
      {"/chat/completions", &Api::chat}, {"/completions", &Api::complete},
      {"/messages", &Api::messages},     {"/messages/count_tokens", &Api::countTokens},
      {"/responses", &Api::responses},   {"/tokenize", &Api::tokenize},
      {"/detokenize", &Api::detokenize}};
  const std::string_view path = routeOf(request.path);
  if (request.method == "OPTIONS")
    return response.send(204, "", "");
  auto matches = [&](std::string_view route, std::string_view method) {
    if (path == route && (request.method == "HEAD" ? "GET" : request.method) != method) {
      response.setHeader("Allow", method);
      throw HttpError(405, fmt::format("{} takes {}", printable(request.path), method));
    }
    return path == route;
  };
  for (auto [route, post] : Posts)
    if (matches(route, "POST")) {
      Body body(request);
      try {
        return (this->*post)(body, response);
      } catch (const FieldError &error) {
        const FieldError named(body.clientsName(error.field), error.problem);
        throw HttpError(400, named.what(), named.field);
      }
    }
  if (matches("/health", "GET"))
    return sendJson(response, {{"status", "ok"}});
  if (matches("/metrics", "GET"))
    return response.send(200, "text/plain; version=0.0.4", metrics.render(scheduler.load()));
  if (matches("/models", "GET"))
    return sendJson(response, {{"object", "list"}, {"data", Json::array({describeModel()})}});
  if (path.starts_with("/models/") && matches(path, "GET"))
    return sendJson(response, describeModel());
  throw HttpError(404, fmt::format("there is no route '{}'", printable(request.path)));
}

Json Api::describeModel() const {
  return {{"id", model.name()},   {"object", "model"},        {"created", startTime},
          {"owned_by", "mlxcel"}, {"max_model_len", context}, {"context_length", context}};
}

engine::Request Api::requestDefaults() const {
  engine::Request request = options.defaults;
  if (!options.hasFixedSeed)
    request.sampler.seed = engine::randomSeed();
  return request;
}

void Api::prepareChat(Body &body) const {
  if (!jsonMember(body.json, "messages").is_array() || body.json["messages"].empty())
    refuseField("messages", "must be a list of at least one message");
  if (jsonMember(body.json, "chat_template_kwargs").size() > limits::TemplateVariables)
    refuseField("chat_template_kwargs",
                fmt::format("has more than {} variables", limits::TemplateVariables));
  body.text("reasoning_effort");
  for (const char *flag : {"enable_thinking", "continue_final_message", "add_generation_prompt"})
    body.flag(flag);
  options.addChatDefaults(body.json);
}

void Api::prepareMessages(Body &body) const {
  translateMessagesRequest(body);
  prepareChat(body);
  // In this API a model thinks only when asked to. A default in the template's variables wins.
  if (body.take("reasoning_effort").is_null())
    body.json.emplace("enable_thinking", false);
}

void Api::chat(Body &body, HttpResponse &response) {
  prepareChat(body);
  const Job job = readChatJob(body, requestDefaults(), model);
  run(job, *makeCompletionWriter(job, body, model, response), body, response);
}

void Api::complete(Body &body, HttpResponse &response) {
  const Job job = readCompletionJob(body, requestDefaults(), model);
  run(job, *makeCompletionWriter(job, body, model, response), body, response);
}

void Api::messages(Body &body, HttpResponse &response) {
  prepareMessages(body);
  const Job job = readChatJob(body, requestDefaults(), model);
  run(job, *makeMessagesWriter(job, model.name(), response), body, response);
}

void Api::countTokens(Body &body, HttpResponse &response) {
  prepareMessages(body);
  sendJson(response, {{"input_tokens", model.tokensOfChat(body.json).size()}});
}

void Api::responses(Body &body, HttpResponse &response) {
  ResponsesContext asked = translateResponsesRequest(body);
  prepareChat(body);
  const Job job = readChatJob(body, requestDefaults(), model);
  run(job, *makeResponsesWriter(job, std::move(asked), model.name(), response), body, response);
}

void Api::run(const Job &job, ReplyWriter &writer, Body &body, HttpResponse &response) {
  if (std::string name = body.text("model").value_or(model.name()); name != model.name())
    noteOnce(fmt::format("a request for the model '{}' is answered by {}", printable(name),
                         model.name()));
  for (const std::string &name : body.untakenFields())
    noteOnce(fmt::format("the field '{}' is ignored", printable(name)));
  for (const std::string &remark : body.remarks)
    noteOnce(printable(remark));
  body.release();

  Inbox inbox(job.streams);
  try {
    submit(job, inbox, response);
  } catch (const engine::PromptTooLong &error) {
    writer.refuseLongPrompt(error);
    return recordRefusal("a stream", {400, error.what()});
  }
  writer.follow(inbox, job.choices(), job.copies);
}

void Api::submit(const Job &job, Inbox &inbox, HttpResponse &response) {
  const std::lock_guard lock(submitting);
  if (isStopped)
    throw HttpError(503, "the server is stopping");
  if (scheduler.load().waiting + job.choices() > limits::QueuedChoices) {
    response.setHeader("Retry-After", "1");
    throw HttpError(429,
                    fmt::format("the queue is full: it holds {} replies", limits::QueuedChoices),
                    {}, "queue_full");
  }
  ++lastGroup;
  for (size_t choice = 0; choice < job.choices(); ++choice) {
    engine::Request request = job.request(choice);
    request.group = lastGroup;
    request.isFollowed = choice + 1 < job.choices();
    scheduler.submit(std::move(request),
                     inbox.listener(choice, [this](const engine::Completion &end) {
                       metrics.record(end);
                       logCompletion(end);
                     }));
  }
}

/// llama.cpp's clients send `content` and `add_special`, and vLLM's the other names.
void Api::tokenize(Body &body, HttpResponse &response) {
  std::vector<int32_t> tokens;
  if (body.json.contains("messages")) {
    prepareChat(body);
    tokens = model.tokensOfChat(body.json);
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
  for (const int32_t token : tokens)
    if (token >= std::max(vocabulary, model.tokenizer().size()))
      refuseField("tokens", fmt::format("holds {}, which is outside the vocabulary of {}", token,
                                        vocabulary));
  std::string text = model.tokenizer().decode(tokens);
  sendJson(response, {{"content", text}, {"prompt", text}});
}

void Api::noteOnce(const std::string &line) {
  std::lock_guard lock(noting);
  if (noted.size() < MaxNotes && noted.insert(line).second)
    logLine(line);
}

} // namespace mlxcel::server
